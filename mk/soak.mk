# The soak, on the release build. `make soak SOAK_ARGS=--help` lists its options.

.PHONY: soak

soak: all $(if $(ENGINE),image) test-packages venv ## hold the daemon to its reliability targets, with SOAK_ARGS
	@mkdir -p $(BUILD)/soak
	@SANDBOXD_BIN_DIR=$(abspath $(BUILD)/bin) PYTHONPATH=tests \
		$(ON_ENGINE) $(VENV)/bin/python -m soak --json $(BUILD)/soak/results.json $(SOAK_ARGS)
