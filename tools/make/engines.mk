.PHONY: fit tune

# Refits the parameters in the wheel from the speech named by VOXSKIM_SHARED. Two more hold tunes
# come from Debian; a third in that package is left out, to test on. FIT_OPTIONS= also refits the
# front ends, after which stored voiceprints are no longer comparable with new ones.
FIT_OPTIONS ?= --keep-front-end
TUNES := macroform-the_simplicity reno_project-system

fit: .venv/base.stamp .cache/music
	for engine in classic neural; do \
	  $(BIN)/voxskim fit "$${VOXSKIM_SHARED:?}/speech/background" --engine $$engine $(FIT_OPTIONS) \
	    --extra "$$VOXSKIM_SHARED/speech/background-extra" \
	    --noise "$$VOXSKIM_SHARED/speech/noise" $(TUNES:%=--music .cache/music/%.wav) \
	    --output services/voxskim/engines/fitted/$$engine.npz || exit; \
	done

# Tunes the network again, on a GPU. Run `make fit FIT_OPTIONS=` after it.
tune: .venv/base.stamp
	$(INSTALL) torch onnx
	$(BIN)/python -m tools.tuning "$${VOXSKIM_SHARED:?}/speech/background" \
	  --noise "$$VOXSKIM_SHARED/speech/noise" --into services/voxskim/engines/fitted/neural.npz

.cache/music:
	mkdir -p $@.part
	cd $@.part && apt-get download asterisk-moh-opsound-wav && dpkg -x *.deb .
	mv $@.part/usr/share/asterisk/moh $@
	rm -r $@.part
