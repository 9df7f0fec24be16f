#!/bin/sh
# Makes the image of `make demo`, with no network: this machine's static busybox, and its Git with the libraries that
# Git needs. It prints the source for `paddock image add`.
set -eu
here=$(dirname "$(realpath "$0")")/images
# shellcheck source=deploy/images/layout.sh
. "$here/layout.sh"

make_layer() {
    need git
    "$here/busybox.sh" "$draft/busybox" >/dev/null
    umoci --log=error raw unpack --image "$draft/busybox:latest" "$draft/root"
    set -- "$(command -v git)" "$(git --exec-path)/git-remote-https"
    # shellcheck disable=SC2046 # no library's path holds a space
    cp --parents --dereference "$@" $(ldd "$@" | grep -o '/[^ ]* (' | tr -d '(' | sort -u) "$draft/root"
    mkdir -p "$draft/root/usr/share/git-core/templates"
    printf '[user]\nname = Agent\nemail = agent@example.org\n' >"$draft/root/etc/gitconfig"
    tar --numeric-owner -C "$draft/root" -cf "$draft/layer.tar" .
}

configure() {
    umoci config "$@" --config.user user --config.env PATH=/usr/local/bin:/usr/bin:/bin
}

build "$@"
