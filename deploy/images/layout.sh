# shellcheck shell=sh
# What the recipes share. A recipe sources this, defines two functions, and calls `build "$@"`:
#
#   make_layer   writes the image's files to $draft/layer.tar
#   configure    runs `umoci config "$@"` with the image's settings

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || die "$1 is missing: install the package $1"
}

make_layout() {
    umoci init --layout "$draft/layout"
    set -- --image "$draft/layout:latest"
    umoci new "$@"
    umoci --log=error raw add-layer "$@" --no-history "$draft/layer.tar"
    configure "$@" --no-history
    umoci gc --layout "$draft/layout"
}

# index.json comes last: with it, the layout is whole.
publish() {
    cp -r "$draft/layout/blobs" "$draft/layout/oci-layout" "$out"
    cp "$draft/layout/index.json" "$out/index.draft"
    chmod -R a+rX "$out/blobs" "$out/oci-layout" "$out/index.draft"
    find "$out/blobs" "$out/oci-layout" "$out/index.draft" -exec sync {} +
    mv "$out/index.draft" "$out/index.json"
}

# Makes an OCI layout in the folder $1, unless it has one, and prints its source for `paddock image add`.
build() {
    [ $# -eq 1 ] || die "usage: ${0##*/} OUTDIR"
    umask 022
    mkdir -p -- "$1"
    out=$(realpath -- "$1")
    exec 9<"$out"
    flock 9
    if [ ! -f "$out/index.json" ]; then
        need umoci
        draft=$(mktemp -d)
        trap 'rm -rf "$draft"' EXIT
        make_layer >&2 9<&-
        make_layout >&2
        publish
    fi
    echo "oci:$out@$(grep -o 'sha256:[0-9a-f]*' "$out/index.json")"
}
