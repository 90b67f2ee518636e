.PHONY: demo

demo: all image ## show a task from start to end, on a private daemon
	@SANDBOXD_BIN_DIR=$(abspath $(BUILD)/bin) scripts/demo
