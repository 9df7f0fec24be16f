#!/bin/sh
# Makes a minimal Debian root from this machine's apt sources. TARGET is a folder or a .tar; options go to mmdebstrap.
set -eu
target=${1:?usage: bootstrap.sh TARGET [OPTION]...}
shift
draft=$(mktemp -d)
trap 'rm -rf "$draft"' EXIT
# shellcheck disable=SC2016 # apt expands these
apt-get indextargets --format '$(ORIGIN) $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' |
    awk '$1 == "Debian" && $4 == "main" && !seen[$3]++ { print "deb", $2, $3, $4 }' >"$draft/sources"
suite=$(awk '$3 !~ /-/ { print $3; exit }' "$draft/sources")
apt-config dump | grep -Ei '^Acquire::(https?::|Check-)' >"$draft/apt.conf" || true
mmdebstrap --mode=root --variant=apt --aptopt="$draft/apt.conf" --dpkgopt=force-unsafe-io "$@" \
    "${suite:?this needs a Debian machine with apt lists}" "$target" - <"$draft/sources"
