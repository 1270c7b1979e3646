.PHONY: test-console

# Needs Chromium on PATH, or named by CHROMIUM: apt-get install --no-install-recommends chromium
test-console: .venv/dev.stamp .cache/models.stamp
	$(BIN)/pytest -q tests/integration/console
