.PHONY: test-shared test-domains test-install

test: .cache/models.stamp

.cache/models.stamp: services/voxskim/engines/model_store.py | .venv/dev.stamp
	$(BIN)/python tools/get_test_models.py .cache/models
	touch $@

# Needs the directory of real formats and speech, named by VOXSKIM_SHARED.
test-shared: .venv/dev.stamp .cache/models.stamp
	$(BIN)/pytest -q --timeout 1200 tests/integration/shared -k "not domains"

# Not in CI, which is at its time limit. Run it after a change to an engine.
test-domains: .venv/dev.stamp .cache/models.stamp
	$(BIN)/pytest -q --timeout 1200 tests/integration/shared -k domains

test-install: .venv/dev.stamp .cache/models.stamp
	$(BIN)/pytest -q tests/integration/install
