#!/bin/sh
# Packs what `make install` installs as a Debian package for this machine's release.
set -eu
umask 022
version=${1:?usage: build.sh VERSION FILE.deb}
deb=$(realpath -- "${2:?usage: build.sh VERSION FILE.deb}")
# Whoever builds the package answers for it, under the variables that Debian's own tools read.
maintainer="${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>"
cd "$(dirname "$0")/../.."
draft=$(mktemp -d)
trap 'rm -rf "$draft"' EXIT
root=$draft/debian/paddock

make -s --no-print-directory install DESTDIR="$root" PREFIX=/usr
strip "$root"/usr/bin/*
install -D -t "$root/DEBIAN" deploy/debian/postinst deploy/debian/prerm deploy/debian/postrm

# dpkg-shlibdeps works only in a source package's tree.
echo 'Source: paddock' >"$draft/debian/control"
libraries=$(cd "$draft" && dpkg-shlibdeps -O "$root"/usr/bin/*)
sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
    -e "s/@SIZE@/$(du -sk "$root" | cut -f1)/; s/@LIBRARIES@/${libraries#*=}/" \
    deploy/debian/control >"$root/DEBIAN/control"
printf 'Maintainer: %s\n' "$maintainer" >>"$root/DEBIAN/control"
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
dpkg-deb --root-owner-group -Zgzip --build "$root" "$deb"
