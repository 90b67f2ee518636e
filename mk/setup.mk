# What a fresh machine lacks. GROUP-packages installs a group from the table in
# scripts/install-packages, and does nothing with INSTALL_PACKAGES=no.

PYTHON ?= python3
VENV := $(BUILD)/venv
VENV_READY := $(VENV)/requirements.txt
PACKAGE_TARGETS := $(addsuffix -packages,build test python lint fuzz deb system)

.PHONY: $(PACKAGE_TARGETS) venv

$(PACKAGE_TARGETS): %-packages:
	@scripts/install-packages $*

venv: $(VENV_READY)

$(VENV_READY): tests/requirements.txt | python-packages
	@echo "Installing with pip, into $(VENV): $$(sed -n '/^$$/q; s/==.*//p' $< | xargs)"
	@$(PYTHON) -m venv --clear $(VENV)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	@cp $< $@
