# What is derived from protocol/openrpc.json is committed, so that building needs no Python.

GENERATE = CLANG_FORMAT=$(CLANG_FORMAT) PYTHONPATH=scripts $(VENV)/bin/python -m generate

.PHONY: generate

generate: lint-packages venv ## rewrite what is derived from protocol/openrpc.json
	@$(GENERATE)

lint-generated: lint-packages venv
	@$(GENERATE) --check
