#!/bin/sh
# Makes the `busybox` starter image from this machine's static busybox, with no network, and prints its source
# for `paddock image add`. The CLI embeds this file, so it stands alone.
set -eu

die() {
    echo "busybox.sh: $*" >&2
    exit 1
}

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
make_layout() {
    set -- --sort=name --mtime=@0 --numeric-owner -C "$draft/root" -f "$draft/layer.tar"
    tar "$@" --owner=0 --group=0 --exclude=./home/user -c .
    tar "$@" --owner=1000 --group=1000 -r ./home/user
    umoci init --layout "$draft/layout"
    set -- --image "$draft/layout:latest"
    umoci new "$@"
    umoci raw add-layer "$@" --no-history "$draft/layer.tar"
    umoci config "$@" --no-history --created 1970-01-01T00:00:00Z --config.user user \
        --config.env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    umoci gc --layout "$draft/layout"
}

[ $# -eq 1 ] || die "usage: busybox.sh OUTDIR"
umask 022
mkdir -p -- "$1"
out=$(realpath -- "$1")
exec 9<"$out"
flock 9

# index.json comes last: with it, the layout is whole.
if [ ! -f "$out/index.json" ]; then
    command -v umoci >/dev/null || die "umoci is missing: install the package umoci"
    draft=$(mktemp -d)
    trap 'rm -rf "$draft"' EXIT
    make_root "$draft/root"
    make_layout >&2
    cp -r "$draft/layout/blobs" "$draft/layout/oci-layout" "$out"
    cp "$draft/layout/index.json" "$out/index.draft"
    chmod -R a+rX "$out/blobs" "$out/oci-layout" "$out/index.draft"
    find "$out/blobs" "$out/oci-layout" "$out/index.draft" -exec sync {} +
    mv "$out/index.draft" "$out/index.json"
fi
echo "oci:$out@$(grep -o 'sha256:[0-9a-f]*' "$out/index.json")"
