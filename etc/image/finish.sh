#!/bin/sh
# Runs inside the new image once its packages are installed, whichever way it is made.
set -eu

# A sandbox is disposable, so pip may install beside Debian's packages. The diversion keeps an
# upgrade of Python from bringing the refusal back.
for marker in /usr/lib/python3*/EXTERNALLY-MANAGED; do
    dpkg-divert --quiet --local --rename --divert "$marker.disabled" --add "$marker"
done
cat >/etc/pip.conf <<END
[global]
root-user-action = ignore
disable-pip-version-check = true
END

# The folders stay, since some packages fail to install without them, and so do the licences.
# Python's bytecode stays too: on a read-only root it would be compiled again at each start.
find /usr/share/doc /usr/share/info /usr/share/locale /usr/share/man \
    ! -type d ! -name copyright ! -xtype d -delete
find /var/cache/apt /var/lib/apt/lists /var/log -type f -delete
rm -f /var/cache/debconf/*-old /var/lib/dpkg/*-old
