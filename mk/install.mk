# sandboxd-image finds its recipe at ../share/sandboxd/image from itself, so both follow PREFIX.
# The configuration does not: the daemon looks in /etc.

INSTALL ?= install
SYSCONFDIR ?= /etc
INSTALL_BIN = $(DESTDIR)$(PREFIX)/bin
INSTALL_SHARE = $(DESTDIR)$(PREFIX)/share/sandboxd
INSTALL_MAN = $(DESTDIR)$(PREFIX)/share/man
INSTALL_UNITS = $(DESTDIR)$(PREFIX)/lib/systemd
INSTALL_SYSUSERS = $(DESTDIR)$(PREFIX)/lib/sysusers.d/sandboxd.conf
INSTALL_CONFIG = $(DESTDIR)$(SYSCONFDIR)/sandboxd/sandboxd.conf
INSTALL_COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/sandboxctl
INSTALL_GATEWAY_UNIT = $(INSTALL_UNITS)/system/sandboxd-gateway.service
PROGRAMS := $(COMPILED) sandboxd-image
MANAGERS := system user
MAN_PAGES := $(notdir $(wildcard man/*.[1-8]))

man_path = "$(INSTALL_MAN)/man$(subst .,,$(suffix $(1)))/$(1)"

define install_man_page
$(INSTALL) -D -m 644 man/$(1) $(call man_path,$(1))

endef

fill_in_unit = sed 's|@BINDIR@|$(PREFIX)/bin|; s|@SYSCONFDIR@|$(SYSCONFDIR)|' $(1) | \
	$(INSTALL) -m 644 /dev/stdin $(2)

define install_units
$(INSTALL) -D -m 644 -t "$(INSTALL_UNITS)/$(1)" systemd/$(1)/sandboxd.socket
$(call fill_in_unit,systemd/$(1)/sandboxd.service.in,"$(INSTALL_UNITS)/$(1)/sandboxd.service")

endef

.PHONY: install install-data uninstall

# Part of `all`, so that `sudo make install` leaves nothing of root's in the checkout.
all: $(BUILD)/bin/sandboxd-image

$(BUILD)/bin/sandboxd-image: scripts/sandboxd-image Makefile
	@mkdir -p $(@D)
	$(call say,GEN)sed 's/^readonly VERSION=.*/readonly VERSION=$(VERSION)/' $< >$@

install: all install-data install-library ## install under PREFIX (/usr/local), and DESTDIR if set
	$(INSTALL) -D -m 755 -t "$(INSTALL_BIN)" $(PROGRAMS:%=$(BUILD)/bin/%)

install-data:
	$(INSTALL) -D -m 644 -t "$(INSTALL_SHARE)" protocol/openrpc.json
	$(INSTALL) -D -m 644 -t "$(INSTALL_SHARE)/image" $(wildcard etc/image/*)
	$(INSTALL) -D -m 644 client/sandboxctl/completion.bash "$(INSTALL_COMPLETION)"
	$(INSTALL) -D -m 644 systemd/sysusers.conf "$(INSTALL_SYSUSERS)"
	$(foreach manager,$(MANAGERS),$(call install_units,$(manager)))
	$(call fill_in_unit,systemd/system/sandboxd-gateway.service.in,"$(INSTALL_GATEWAY_UNIT)")
	$(foreach page,$(MAN_PAGES),$(call install_man_page,$(page)))
	test -e "$(INSTALL_CONFIG)" || $(INSTALL) -D -m 644 etc/sandboxd.conf "$(INSTALL_CONFIG)"

uninstall: uninstall-library ## remove what install put there, but for a configuration that was edited
	rm -f $(PROGRAMS:%="$(INSTALL_BIN)/%") "$(INSTALL_SYSUSERS)" "$(INSTALL_COMPLETION)"
	rm -f $(foreach kind,socket service,$(MANAGERS:%="$(INSTALL_UNITS)/%/sandboxd.$(kind)"))
	rm -f "$(INSTALL_GATEWAY_UNIT)" $(foreach page,$(MAN_PAGES),$(call man_path,$(page)))
	rm -rf "$(INSTALL_SHARE)"
	! cmp -s etc/sandboxd.conf "$(INSTALL_CONFIG)" || rm "$(INSTALL_CONFIG)"
