#!/bin/sh
# Makes the `analysis` starter image, and prints its source for `paddock image add`. It is the `debian` image with Node,
# pandas, matplotlib, and Jupyter kernels for Python, JavaScript, TypeScript, bash and R. This machine's pip and npm
# fetch the packages that analysis/ lists.
set -eu
here=$(dirname "$(realpath "$0")")
# shellcheck source=deploy/images/layout.sh
. "$here/layout.sh"

# The image is of this machine's release, so both have the same Python.
add_python() {
    python=$(/usr/bin/python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
    packages=$root/usr/local/lib/$python/dist-packages
    /usr/bin/python3 -m venv "$draft/venv" || die "install the package python3-venv"
    "$draft/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --target "$packages" \
        -r "$here/analysis/requirements.txt"
    rm -rf "${packages:?}/bin" "$packages/share" "$packages/pandas/tests"
    cp "$here/analysis/paddock_results.py" "$packages"
    # Python checks a compiled file against its source's time, which tar keeps.
    /usr/bin/python3 -m compileall -qq -j 0 -s "$root" -p / -x '/tests/|/debugpy/' "$packages" || true
    # A running kernel sees what pip installs only if this folder was there when it started.
    mkdir -p "$root/home/user/.local/lib/$python/site-packages"
    chown -R 1000:1000 "$root/home/user"
}

add_node() {
    kernel=$root/usr/local/lib/node-kernel
    mkdir -p "$kernel" "$root/usr/local/bin"
    cp "$here/analysis/package.json" "$here/analysis/node-kernel.cjs" "$kernel"
    npm install --prefix "$kernel" --loglevel error --no-audit --no-fund --ignore-scripts --no-package-lock
    ln -s ../lib/node-kernel/node_modules/npm/bin/npm-cli.js "$root/usr/local/bin/npm"
    ln -s ../lib/node-kernel/node_modules/npm/bin/npx-cli.js "$root/usr/local/bin/npx"
}

# add_kernel NAME LANGUAGE ENV WORD...
add_kernel() {
    folder=$root/usr/local/share/jupyter/kernels/$1 language=$2 env=$3
    shift 3
    mkdir -p "$folder"
    printf '{"argv": [%s"{connection_file}"], "display_name": "%s", "language": "%s", "env": %s}\n' \
        "$(printf '"%s", ' "$@")" "$language" "$language" "$env" >"$folder/kernel.json"
}

make_layer() {
    need npm
    # IRkernel's package registers its own kernel.
    EXTRA_PACKAGES=nodejs,r-cran-irkernel${EXTRA_PACKAGES:+,$EXTRA_PACKAGES} "$here/debian.sh" "$draft/layout" >/dev/null
    root=$draft/root
    add_python
    add_node
    add_kernel python3 python '{}' /usr/bin/python3 -m ipykernel_launcher --ext=paddock_results \
        --HistoryManager.hist_file=:memory: -f
    add_kernel bash bash '{"HISTFILE": "/dev/null"}' /usr/bin/python3 -m bash_kernel -f
    for name in javascript typescript; do
        add_kernel $name $name '{}' node /usr/local/lib/node-kernel/node-kernel.cjs $name
    done
    tar --numeric-owner -C "$root" -cf "$draft/layer.tar" .
}

# The layer goes on top of the Debian image, whose settings stay.
make_layout() {
    umoci --log=error raw add-layer --image "$draft/layout:latest" --no-history "$draft/layer.tar"
    umoci gc --layout "$draft/layout"
}

build "$@"
