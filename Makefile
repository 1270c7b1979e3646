BIN := .venv/bin
# uv selects the interpreter that .python-version names. It is installed in .cache if it is missing.
UV ?= $(or $(shell command -v uv),.cache/uv/bin/uv)
INSTALL := $(UV) pip install -q --python $(BIN)/python --constraints requirements.lock
unexport PYTHONDONTWRITEBYTECODE # The tests start hundreds of processes.

.PHONY: demo test lint lock

demo: .venv/base.stamp
	$(BIN)/voxskim demo

test: .venv/dev.stamp
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Resolves pyproject.toml again. UPGRADE=1 also moves every package to its latest release.
lock: | $(UV)
	$(UV) pip compile -q pyproject.toml --universal --all-extras --generate-hashes --no-header \
		--no-annotate $(if $(UPGRADE),--upgrade) -o requirements.lock

.cache/uv/bin/uv:
	python3 -m venv .cache/uv
	.cache/uv/bin/pip install -q uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv -q --clear --seed .venv

.venv/base.stamp: pyproject.toml requirements.lock .venv/pyvenv.cfg
	$(INSTALL) -e .
	touch $@

.venv/dev.stamp: pyproject.toml requirements.lock .venv/pyvenv.cfg
	$(INSTALL) -e '.[dev]'
	touch $@

include $(wildcard tools/make/*.mk)
