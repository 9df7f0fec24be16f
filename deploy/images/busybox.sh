#!/bin/sh
# Makes the `busybox` starter image from this machine's static busybox, with no network, and prints its source
# for `paddock image add`. `paddock dev` runs it too.
set -eu
# shellcheck source=deploy/images/layout.sh
. "$(dirname "$(realpath "$0")")/layout.sh"

make_root() {
    busybox=$(command -v busybox) || die "busybox is missing: install the package busybox-static"
    ! ldd "$busybox" >/dev/null 2>&1 || die "$busybox is not static: install the package busybox-static"
    mkdir -p "$1/bin" "$1/usr/bin" "$1/etc" "$1/home/user" "$1/root" "$1/tmp" "$1/var/tmp"
    chmod 1777 "$1/tmp" "$1/var/tmp"
    chmod 700 "$1/root"
    install -m 755 "$busybox" "$1/bin/busybox"
    for applet in $("$busybox" --list); do
        [ "$applet" = busybox ] || ln -s busybox "$1/bin/$applet"
    done
    ln -s ../../bin/busybox "$1/usr/bin/env"
    printf '%s\n' root:x:0:0:root:/root:/bin/sh user:x:1000:1000:user:/home/user:/bin/sh \
        nobody:x:65534:65534:nobody:/nonexistent:/bin/false >"$1/etc/passwd"
    printf '%s\n' root:x:0: user:x:1000: nogroup:x:65534: >"$1/etc/group"
    printf '127.0.0.1 localhost\n::1 localhost\n' >"$1/etc/hosts"
}

# Times and order are fixed, so that the same busybox always gives the same digest.
make_layer() {
    make_root "$draft/root"
    set -- --sort=name --mtime=@0 --numeric-owner -C "$draft/root" -f "$draft/layer.tar"
    tar "$@" --owner=0 --group=0 --exclude=./home/user -c .
    tar "$@" --owner=1000 --group=1000 -r ./home/user
}

configure() {
    umoci config "$@" --created 1970-01-01T00:00:00Z --config.user user \
        --config.env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
}

build "$@"
