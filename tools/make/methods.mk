.PHONY: papers fit-methods

# Both need eSpeak NG, and the directory of speech that VOXSKIM_SHARED names.
papers: .venv/dev.stamp
	$(BIN)/python -m tools.papers

# Refits the parameters that ship. METHODS="gmm vq" refits only those.
fit-methods: .venv/dev.stamp
	$(BIN)/pip install -q pocketsphinx
	$(BIN)/python tools/synthesize_phrases.py .cache/phrases
	$(BIN)/voxskim methods fit "$(VOXSKIM_SHARED)/speech/background" \
		--noise "$(VOXSKIM_SHARED)/speech/noise" --phrases .cache/phrases \
		--out services/voxskim/methods/fitted $(METHODS:%=--method %)
