#!/bin/sh
# Makes the `debian` starter image (bash, Python, pip, git, curl) from this machine's apt sources, and prints
# its source for `paddock image add`. It is of this machine's release: on Ubuntu, it is Ubuntu.
# EXTRA_PACKAGES adds more, with commas between them.
set -eu
# shellcheck source=deploy/images/layout.sh
. "$(dirname "$(realpath "$0")")/layout.sh"

PACKAGES=bash,coreutils,python3,python-is-python3,python3-venv,python3-pip,git,curl,wget,ca-certificates,procps,netbase
PACKAGES=$PACKAGES,openssh-client,less,unzip,jq,ripgrep

# The distribution's own archives, wherever this machine gets them, and no third party's.
host_sources() {
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --format '$(ORIGIN) $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' |
        awk '$1 ~ /^(Debian|Ubuntu)$/ && $4 ~ /^(main|universe)$/ && !seen[$3 $4]++ { print "deb", $2, $3, $4 }'
}

# What apt uses inside the image: the public archives, not this machine's mirrors.
public_sources() {
    if grep -qi '^ID.*ubuntu' /etc/os-release; then
        archive=http://ports.ubuntu.com/ubuntu-ports
        [ "$(dpkg --print-architecture)" != amd64 ] || archive=http://archive.ubuntu.com/ubuntu
        for pocket in "" -updates -security; do
            echo "deb $archive $suite$pocket main universe"
        done
    else
        echo "deb http://deb.debian.org/debian $suite main"
        echo "deb http://deb.debian.org/debian $suite-updates main"
        echo "deb http://deb.debian.org/debian-security $suite-security main"
    fi
}

write_hook() {
    cat <<'END'
#!/bin/sh
set -eu
chroot "$1" useradd --create-home --uid 1000 --shell /bin/bash user
cd "$1"
printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >etc/pip.conf
# Nothing of the build machine stays.
rm -f etc/apt/apt.conf.d/99mmdebstrap etc/apt/sources.list.d/* etc/resolv.conf etc/hostname
cp "$(dirname "$0")/public.list" etc/apt/sources.list
printf '127.0.0.1 localhost\n::1 localhost\n' >etc/hosts
END
}

make_layer() {
    [ "$(id -u)" -eq 0 ] || die "building the image needs root: run it with sudo"
    need mmdebstrap
    [ -n "$(host_sources)" ] || apt-get update
    host_sources >"$draft/host.list"
    suite=$(awk '$3 !~ /-/ { print $3; exit }' "$draft/host.list")
    [ -n "$suite" ] || die "apt knows no Debian or Ubuntu archive here: check this machine's apt sources"
    public_sources >"$draft/public.list"
    apt-config dump | grep -Ei '^Acquire::(https?::|Check-)' >"$draft/apt.conf" || true
    write_hook >"$draft/hook"
    chmod 755 "$draft/hook"
    mmdebstrap --mode=root --variant=apt --include="$PACKAGES${EXTRA_PACKAGES:+,$EXTRA_PACKAGES}" \
        --skip=output/dev --aptopt="$draft/apt.conf" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
        --customize-hook="$draft/hook" "$suite" "$draft/layer.tar" - <"$draft/host.list"
}

configure() {
    umoci config "$@" --config.user user --config.env LANG=C.UTF-8 --config.env DEBIAN_FRONTEND=noninteractive \
        --config.env PATH=/home/user/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
}

build "$@"
