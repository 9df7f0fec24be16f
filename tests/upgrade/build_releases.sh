#!/bin/sh
# Builds each release of releases.txt from Git history. Its sources are kept in build/releases/COMMIT, and its
# programs in the folder `build` inside that, so a second run has nothing to do.
set -eu
cd "$(dirname "$0")/../.."

die() {
    echo "cannot build release $version: $*" >&2
    exit 1
}

# Whoever builds this tree trusts it already, even if another user owns it.
git() {
    command git -c "safe.directory=$(pwd -P)" "$@"
}

require_commit() {
    [ -e .git ] || die "this tree has no Git history. Run this in a full clone, from 'git clone'"
    shallow=$(git rev-parse --is-shallow-repository)
    git cat-file -e "$commit^{commit}" 2>/dev/null && return
    [ "$shallow" = false ] || die "this clone is shallow, and lacks commit $commit. Run 'git fetch --unshallow'"
    die "this clone lacks commit $commit. Run 'git fetch' on the repository that has it"
}

# The folder gets its name last, so that an interrupted run leaves no half of a tree.
unpack() {
    rm -rf "$tree.draft"
    mkdir -p "$tree.draft"
    git archive --output "$tree.draft/sources.tar" "$commit"
    tar -C "$tree.draft" -xf "$tree.draft/sources.tar"
    rm "$tree.draft/sources.tar"
    mv "$tree.draft" "$tree"
}

# A release is built with its own defaults, whatever the calling make was given.
unset MAKEFLAGS MFLAGS BUILD CFLAGS CPPFLAGS LDFLAGS SANITIZE

grep '^[^#]' tests/upgrade/releases.txt | while read -r version commit; do
    tree=build/releases/$commit
    if [ ! -d "$tree" ]; then
        require_commit
        echo "building release $version in $tree" >&2
        unpack
    fi
    # Its sources cannot change, so a newer compiler's warnings are of no use and must not stop the build.
    make -C "$tree" -s -j"$(nproc)" WARNINGS=-w programs </dev/null >/dev/null
done
