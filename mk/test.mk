# The end-to-end tests, against the real engine and the sanitized programs. PYTEST_ARGS may name
# paths and options: make test-e2e PYTEST_ARGS='tests/e2e/test_exec.py -k timeout -n 0'

.PHONY: test test-e2e

test: test-unit test-fuzz test-e2e ## run all tests, under ASan and UBSan

# Under make -j the kinds would mix their output.
ifneq ($(filter test,$(MAKECMDGOALS)),)
test-e2e: | test-unit test-fuzz
endif

test-e2e: image sanitized venv test-packages ## run the end-to-end tests alone, with PYTEST_ARGS
	@SANDBOXD_BIN_DIR=$(abspath $(SANITIZED)/bin) \
		$(VENV)/bin/pytest -n 4 --dist loadfile $(PYTEST_ARGS)
