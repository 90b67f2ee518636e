# The C client as users link it. Only the names in sandboxd.h are visible, in both forms.

LIBDIR ?= $(PREFIX)/lib
OBJCOPY ?= objcopy
LIBRARY_SONAME := libsandboxd.so.0
LIBRARY_OBJECT := $(BUILD)/obj/libsandboxd.o
INSTALL_LIB = $(DESTDIR)$(LIBDIR)
INSTALL_HEADER = $(DESTDIR)$(PREFIX)/include/sandboxd.h

.PHONY: install-library uninstall-library

all: $(BUILD)/lib/libsandboxd.a $(BUILD)/lib/$(LIBRARY_SONAME)

$(LIBRARY_OBJECT): $(CLIENT_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/protocol/base64.o
	$(call say,LINK)$(CC) -r -nostdlib $(if $(filter -flto%,$(CFLAGS)),-flinker-output=nolto-rel) \
		-o $@ $^
	@$(OBJCOPY) --localize-hidden --wildcard --keep-global-symbol='sandboxd_*' $@

$(BUILD)/lib/libsandboxd.a: $(LIBRARY_OBJECT)

$(BUILD)/lib/$(LIBRARY_SONAME): $(LIBRARY_OBJECT)
	@mkdir -p $(@D)
	$(call say,LINK)$(CC) -shared -Wl,-soname,$(@F),-z,defs,-z,relro,-z,now $(LDFLAGS) -o $@ $< \
		$(CLIENT_LIBS)

install-library: $(BUILD)/lib/libsandboxd.a $(BUILD)/lib/$(LIBRARY_SONAME)
	$(INSTALL) -D -m 644 client/lib/sandboxd.h "$(INSTALL_HEADER)"
	$(INSTALL) -D -m 644 -t "$(INSTALL_LIB)" $^
	ln -sf $(LIBRARY_SONAME) "$(INSTALL_LIB)/libsandboxd.so"
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' \
		client/lib/sandboxd.pc.in | \
		$(INSTALL) -D -m 644 /dev/stdin "$(INSTALL_LIB)/pkgconfig/sandboxd.pc"

uninstall-library:
	rm -f "$(INSTALL_HEADER)" $(foreach file,libsandboxd.a libsandboxd.so $(LIBRARY_SONAME) \
		pkgconfig/sandboxd.pc,"$(INSTALL_LIB)/$(file)")
