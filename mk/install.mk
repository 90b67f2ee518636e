# sandboxd-image finds its recipe at ../share/sandboxd/image from itself, so both follow PREFIX.

INSTALL ?= install
INSTALL_BIN = $(DESTDIR)$(PREFIX)/bin
INSTALL_SHARE = $(DESTDIR)$(PREFIX)/share/sandboxd
PROGRAMS := sandboxd sandboxctl sandboxd-image

.PHONY: install uninstall

# Part of `all`, so that `sudo make install` leaves nothing of root's in the checkout.
all: $(BUILD)/bin/sandboxd-image

$(BUILD)/bin/sandboxd-image: scripts/sandboxd-image Makefile
	@mkdir -p $(@D)
	$(call say,GEN)sed 's/^readonly VERSION=.*/readonly VERSION=$(VERSION)/' $< >$@

install: all ## install under PREFIX (/usr/local), and DESTDIR if set
	$(INSTALL) -D -m 755 -t "$(INSTALL_BIN)" $(PROGRAMS:%=$(BUILD)/bin/%)
	$(INSTALL) -D -m 644 -t "$(INSTALL_SHARE)" protocol/openrpc.json
	$(INSTALL) -D -m 644 -t "$(INSTALL_SHARE)/image" $(wildcard etc/image/*)

uninstall: ## remove what install put there
	rm -f $(PROGRAMS:%="$(INSTALL_BIN)/%")
	rm -rf "$(INSTALL_SHARE)"
