# The benchmark, on the release build. `make bench BENCH_ARGS=--help` lists its options.

BENCH_FLOOR := $(BUILD)/bench/floor

.PHONY: bench

$(BENCH_FLOOR): tests/bench/floor.c | build-packages
	@mkdir -p $(@D)
	$(call say,CC)$(GUEST_CC) $(LANGUAGE) $(WARNINGS) -O2 -static -s -o $@ $<

bench: all image releases venv $(BENCH_FLOOR) ## measure speed and memory beside the engine, with BENCH_ARGS
	@SANDBOXD_BIN_DIR=$(abspath $(BUILD)/bin) PYTHONPATH=tests \
		$(ON_ENGINE) $(VENV)/bin/python -m bench \
		--floor $(BENCH_FLOOR) --json $(BUILD)/bench/results.json $(BENCH_ARGS)
