.PHONY: test-telephony fit-digits

test-telephony: .venv/dev.stamp .cache/models.stamp
	$(BIN)/pytest -q tests/integration/telephony

fit-digits: .venv/dev.stamp
	$(BIN)/python -m tools.fit_digits "$${VOXSKIM_SHARED:?}/speech" \
	  services/voxskim/engines/fitted/digits.npz
