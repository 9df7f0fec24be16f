#!/bin/sh
# Makes what the node of `make test-kube` needs, in /var/cache/paddock/kube: its system, Paddock's container image, and
# the image that holds a pod's namespaces. No registry is used. Each is made again only if its sources have changed.
set -eu
cd "$(dirname "$0")/../.."
PATH=$PATH:/usr/sbin:/sbin
out=/var/cache/paddock/kube

build() {
    buildah --root $out/layers --runroot $out/run "$@"
}

# save IMAGE: as a file that containerd imports
save() {
    rm -f "$out/$1.new"
    build push --quiet "localhost/$1" "docker-archive:$out/$1.new:localhost/$1:test"
    mv "$out/$1.new" "$out/$1.tar"
}

tests/vm/root.sh $out/node containerd containernetworking-plugins iptables iproute2 conntrack

if [ ! -f $out/pause.tar ]; then
    draft=$(build from scratch)
    build copy --quiet "$draft" /bin/busybox /busybox
    build config --entrypoint '["/busybox", "sleep", "2147483647"]' "$draft"
    build commit --quiet --rm "$draft" localhost/pause
    save pause
fi

if ! build inspect --type image localhost/debian >/dev/null 2>&1; then
    tests/vm/bootstrap.sh $out/debian.tar
    draft=$(build from scratch)
    build add --quiet "$draft" $out/debian.tar /
    build commit --quiet --rm "$draft" localhost/debian
    rm $out/debian.tar
fi

sources=$(find Makefile cli common deploy docs/openapi.yaml include migrations server worker -path deploy/kubernetes -prune \
    -o -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum)
if [ "$sources" != "$(cat $out/paddock.sources 2>/dev/null)" ]; then
    build build --isolation chroot --layers --pull-never --build-arg BASE=localhost/debian -f deploy/Containerfile -t localhost/paddock .
    save paddock
    echo "$sources" >$out/paddock.sources
fi
