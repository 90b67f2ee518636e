# The Debian package. dpkg-buildpackage writes in the source folder and beside it, so it gets a copy.

DEB_SOURCE := $(BUILD)/deb/sandboxd-$(VERSION)
DEB = $(BUILD)/sandboxd_$(VERSION)_$(shell dpkg --print-architecture).deb
DEB_INPUTS := Makefile README.md client daemon debian docs etc man mk protocol scripts systemd

.PHONY: deb

# The variables of this make, such as BUILD and PREFIX, must not reach the one inside.
deb: build-packages deb-packages ## build the Debian package, into build/
	@test "$$(dpkg-parsechangelog --show-field Version)" = $(VERSION) || \
		{ echo "debian/changelog needs an entry for $(VERSION)." >&2; exit 1; }
	rm -rf $(BUILD)/deb && mkdir -p $(DEB_SOURCE) && cp -a $(DEB_INPUTS) $(DEB_SOURCE)
	cd $(DEB_SOURCE) && env -u MAKEFLAGS -u MAKELEVEL -u BUILD \
		dpkg-buildpackage --build=binary --no-sign
	cp $(BUILD)/deb/$(notdir $(DEB)) $(DEB)
