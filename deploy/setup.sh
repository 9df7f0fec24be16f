#!/bin/sh
# Installs what this Debian or Ubuntu machine lacks for one level of work. Each level includes those above it,
# except that `bench` and `test` do not include each other.
#
#   build     compile the programs
#   run       run them: PostgreSQL, a container runtime, the image tools
#   demo      the Git host of `make demo`
#   test      the linters and tests; Python and npm tools go under build/
#   s3        SeaweedFS alone, from conda-forge, in build/seaweedfs
#   postgres  the newest PostgreSQL alone, from conda-forge, in build/postgresql
#   programs  an image of large programs alone, such as a JVM and Chromium, and Vite, for `make test-slow`
#   mcp       MCP's conformance suite alone, and the newer Node.js that it needs, for `make test-slow`
#   analysis  the starter image with Jupyter kernels alone, for `make test-slow` and `make bench`
#   bench     the programs that the benchmarks compare with
#   vm        QEMU, for `make test-vm`; it includes only `build`
#   kube      QEMU, Buildah, and Kubernetes from conda-forge in build/, for `make test-kube`; it includes `run`
set -eu
cd "$(dirname "$0")/.."

BUILD_PACKAGES="build-essential pkg-config libevent-dev libmicrohttpd-dev libcurl4-openssl-dev libpq-dev
    libjansson-dev libsodium-dev libssl-dev libpcre2-dev libarchive-dev libidn2-dev libyaml-dev
    libunistring-dev zlib1g-dev libzstd-dev libgit2-dev libc-ares-dev"
# Debian 12 has llhttp only under another name.
if grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then llhttp=node-llhttp; else llhttp=libllhttp-dev; fi
BUILD_PACKAGES="$BUILD_PACKAGES $llhttp"
RUN_PACKAGES="runc skopeo umoci busybox-static e2fsprogs util-linux mount ca-certificates curl jq"
DEMO_PACKAGES="git openssl socat"
TEST_PACKAGES="perl python3-venv clang clang-tidy libclang-rt-dev shellcheck crun runsc mmdebstrap docker-registry zstd
    iproute2 nftables procps pgbouncer rsync"
BENCH_PACKAGES="python3-venv crun podman bubblewrap tinyproxy-bin nginx-light ripgrep git mmdebstrap"
IMAGE_PROGRAMS="default-jdk-headless maven nodejs golang-go gcc libc6-dev chromium python3-aiohttp python3-numpy
    libopenblas0-pthread postgresql-client openssh-client bind9-dnsutils"

say() {
    echo "setup: $*" >&2
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        say "installing packages needs root, and there is no sudo: run deploy/setup.sh $level as root"
        exit 1
    fi
}

# Prints those of the named packages that are not installed.
missing() {
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null | sed -n 's/^installed //p')
    printf '%s\n' "$@" | grep -vxF "${present:-none}" | sort -u | xargs
}

# These packages start a network service. Only their programs are wanted.
stop_new_services() {
    [ -d /run/systemd/system ] || return 0
    for package; do
        case $package in
        docker-registry | pgbouncer | prometheus) as_root systemctl disable --now --quiet "$package" ;;
        nginx-light) [ -n "$had_nginx" ] || as_root systemctl disable --now --quiet nginx ;;
        esac
    done
}

# shellcheck disable=SC2086 # lists of packages are split on purpose
install() {
    wanted=$(missing $1)
    [ -n "$wanted" ] || return 0
    say "\"$level\" needs these packages, which apt installs as root: $wanted"
    had_nginx=$(command -v /usr/sbin/nginx || true)
    # One unreachable source should not stop us; apt-get install fails if it mattered.
    [ -n "${updated:-}" ] || as_root apt-get -qq update || say "apt-get update failed; trying the lists at hand"
    updated=yes
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
        install --no-install-recommends $wanted >/dev/null
    stop_new_services $wanted
}

# The newest version that has a server installed, which is the one that `paddock dev` uses.
postgres_version() {
    find /usr/lib/postgresql/*/bin/initdb 2>/dev/null | cut -d/ -f5 | sort -n | tail -n 1
}

run_packages() {
    echo "$BUILD_PACKAGES $RUN_PACKAGES"
    [ -n "$(postgres_version)" ] || echo postgresql
}

# These may have come from elsewhere than the distribution, so look for the programs.
web_packages() {
    command -v npm >/dev/null || echo nodejs npm
    if ! command -v chromium >/dev/null && ! command -v chromium-browser >/dev/null; then
        if grep -qx ID=ubuntu /etc/os-release; then echo chromium-browser; else echo chromium; fi
    fi
}

# Debian 12 has it only with the Prometheus server.
promtool_package() {
    command -v promtool >/dev/null || apt-cache pkgnames promtool | grep -x promtool || echo prometheus
}

python_tools() {
    cat tests/requirements*.txt | cmp -s - build/venv/installed && return
    say "installing the Python tools in build/venv"
    [ -x build/venv/bin/pip ] || /usr/bin/python3 -m venv --clear build/venv
    set --
    for list in tests/requirements*.txt; do
        set -- "$@" -r "$list"
    done
    build/venv/bin/pip install --quiet --disable-pip-version-check "$@"
    cat tests/requirements*.txt >build/venv/installed
}

# The tests install the TypeScript SDK from Git with no network, so what its build needs is left in a cache of their own.
node_tools() {
    cat tests/lint/package.json package.json | cmp -s - build/node/installed && return
    say "installing the JavaScript linters and the TypeScript SDK's tools in build/node"
    mkdir -p build/node/sdk
    cp tests/lint/package.json build/node/
    cp package.json build/node/sdk/
    set -- --loglevel error --no-audit --no-fund --ignore-scripts
    npm install --prefix build/node "$@" >/dev/null
    npm install --prefix build/node/sdk --cache build/node/cache "$@" >/dev/null
    rm -r build/node/sdk
    cat tests/lint/package.json package.json >build/node/installed
}

# from_conda_forge PACKAGE PROGRAM: installs the package in build/PACKAGE, unless its program is there.
from_conda_forge() {
    [ ! -x "build/$1/bin/$2" ] || return 0
    if ! command -v micromamba >/dev/null; then
        say "the tests need build/$1/bin/$2: put $1 there, or install micromamba, which fetches it"
        exit 1
    fi
    say "installing $1 in build/$1"
    micromamba create --quiet --yes --prefix "$PWD/build/$1" --channel conda-forge "$1"
}

# Two releases of each, so they cannot share the venv.
e2b_sdks() {
    cat tests/e2b/package.json tests/e2b/*.txt | cmp -s - build/e2b/installed && return
    say "installing E2B's SDKs in build/e2b"
    rm -rf build/e2b
    mkdir -p build/e2b
    for set in old new openai; do
        build/venv/bin/pip install --quiet --disable-pip-version-check --ignore-installed --no-warn-conflicts \
            --target "build/e2b/python-$set" -r "tests/e2b/python-$set.txt"
    done
    cp tests/e2b/package.json build/e2b/
    npm install --prefix build/e2b --loglevel error --no-audit --no-fund --ignore-scripts >/dev/null
    cat tests/e2b/package.json tests/e2b/*.txt >build/e2b/installed
}

mcp_suite() {
    from_conda_forge nodejs node
    cmp -s tests/mcp/package.json build/mcp/installed && return
    say "installing MCP's conformance suite in build/mcp"
    mkdir -p build/mcp
    cp tests/mcp/package.json build/mcp/
    npm install --prefix build/mcp --loglevel error --no-audit --no-fund --ignore-scripts >/dev/null
    cp tests/mcp/package.json build/mcp/installed
}

# The tests' sandboxes use it. tests/e2e/harness/stack.py looks for it here. It is made again when its recipe changes.
debian_image() {
    layout=/var/cache/paddock/images/debian
    recipe=$(cat deploy/images/debian.sh deploy/images/layout.sh | sha256sum | cut -c-16)
    [ ! -f "$layout/recipe-$recipe" ] || return 0
    say "making the Debian starter image in $layout, as root"
    as_root deploy/images/debian.sh "$layout.$recipe" >/dev/null
    as_root touch "$layout.$recipe/recipe-$recipe"
    as_root rm -rf $layout
    as_root mv -T "$layout.$recipe" $layout
}

# The slow tests run real programs in it.
programs_image() {
    layout=/var/cache/paddock/images/programs
    [ ! -f $layout/index.json ] || return 0
    say "making an image of large programs in $layout, as root"
    as_root env EXTRA_PACKAGES="$(echo "$IMAGE_PROGRAMS" | xargs | tr ' ' ,)" deploy/images/debian.sh $layout >/dev/null
}

# The slow tests run it in that image, behind a preview.
vite() {
    cmp -s tests/vite/package.json build/vite/installed && return
    say "installing Vite in build/vite"
    mkdir -p build/vite
    cp tests/vite/package.json build/vite/
    npm install --prefix build/vite --loglevel error --no-audit --no-fund --ignore-scripts >/dev/null
    cp tests/vite/package.json build/vite/installed
}

# The slow tests run cells in it. It is made again when its recipe changes.
analysis_image() {
    layout=/var/cache/paddock/images/analysis
    recipe=$(cat deploy/images/analysis.sh deploy/images/analysis/*.* | sha256sum | cut -c-16)
    [ ! -f "$layout/recipe-$recipe" ] || return 0
    install "mmdebstrap umoci python3-venv $(command -v npm >/dev/null || echo nodejs npm)"
    say "making the starter image with Jupyter kernels in $layout, as root"
    as_root deploy/images/analysis.sh "$layout.$recipe" >/dev/null
    as_root touch "$layout.$recipe/recipe-$recipe"
    as_root rm -rf $layout
    as_root mv -T "$layout.$recipe" $layout
}

level=${1:-}
if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so nothing is installed; the packages are listed in deploy/setup.sh"
    exit 0
fi
case $level in
build) install "$BUILD_PACKAGES" ;;
run) install "$(run_packages)" ;;
demo) install "$(run_packages) $DEMO_PACKAGES" ;;
test)
    install "$(run_packages) $DEMO_PACKAGES $TEST_PACKAGES $(web_packages) $(promtool_package)"
    install "postgresql-$(postgres_version)-pgtap"
    python_tools
    node_tools
    e2b_sdks
    debian_image
    ;;
s3) command -v weed >/dev/null || from_conda_forge seaweedfs weed ;;
postgres) from_conda_forge postgresql initdb ;;
programs)
    programs_image
    vite
    ;;
mcp) mcp_suite ;;
analysis) analysis_image ;;
vm) install "$BUILD_PACKAGES mmdebstrap e2fsprogs qemu-system-x86" ;;
kube)
    install "$(run_packages) mmdebstrap qemu-system-x86 buildah python3-venv iproute2 nftables openssl procps"
    python_tools
    from_conda_forge kubernetes-server kube-apiserver
    from_conda_forge kubernetes-node kubelet
    from_conda_forge kubernetes-client kubectl
    for program in etcd coredns traefik; do from_conda_forge $program $program; done
    from_conda_forge seaweedfs weed
    ;;
bench)
    install "$(run_packages) $BENCH_PACKAGES"
    python_tools
    debian_image
    ;;
*)
    echo "usage: deploy/setup.sh build|run|demo|test|bench|vm|kube|s3|postgres|programs|mcp|analysis" >&2
    exit 2
    ;;
esac
