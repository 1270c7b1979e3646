.PHONY: bench accuracy

# Both need the directory of speech named by VOXSKIM_SHARED. The peers bring several GB of PyTorch.
bench accuracy: export VOXSKIM_MODELS ?= .cache/models

bench: .venv/dev.stamp .cache/models.stamp .cache/peers/installed
	$(BIN)/python tools/bench/peers.py "$${VOXSKIM_SHARED:?}/speech/case"
	$(BIN)/python -m tools.bench.transcription "$${VOXSKIM_SHARED:?}/speech"

accuracy: .venv/dev.stamp .cache/models.stamp
	$(BIN)/python -m tools.bench.accuracy "$${VOXSKIM_SHARED:?}/speech"

.cache/peers/installed: tools/bench/peers-requirements.txt | $(UV)
	$(UV) venv -q --clear --python 3.13 .cache/peers # senko has no build for later versions
	$(UV) pip install -q --python .cache/peers/bin/python -r $<
	touch $@
