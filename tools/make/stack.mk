.PHONY: servers up down test-stack

# Downloads Kafka, MinIO and PostgreSQL. The targets below do that on first use.
servers: .venv/dev.stamp
	$(BIN)/python -c "from tools.stack.install import install_servers; install_servers()"

up down: .venv/dev.stamp
	$(BIN)/python -m tools.stack $@

# Two of these tests need the directory of speech that VOXSKIM_SHARED names.
test-stack: .venv/dev.stamp .cache/models.stamp
	$(BIN)/pytest -q --timeout 900 tests/integration/stack
