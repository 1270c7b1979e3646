# An installed buf is used if there is one. Otherwise micromamba fetches it from conda-forge.
BUF ?= $(or $(shell command -v buf),.cache/buf/bin/buf)

.PHONY: proto lint-proto

proto: .venv/dev.stamp | $(BUF)
	$(BUF) format -w proto
	$(BIN)/python tools/generate_protos.py services
	$(BIN)/python -m tools.api_reference > docs/api-reference.md

lint-proto: .venv/dev.stamp | $(BUF)
	$(BUF) lint proto
	$(BUF) format --diff --exit-code proto
	rm -rf .cache/generated && mkdir -p .cache/generated
	$(BIN)/python tools/generate_protos.py .cache/generated
	diff -r -x __pycache__ .cache/generated/voxskim/v1 services/voxskim/v1
	$(BIN)/python -m tools.api_reference | diff - docs/api-reference.md

.cache/buf/bin/buf:
	micromamba create -y -q -p $(CURDIR)/.cache/buf -c conda-forge buf
