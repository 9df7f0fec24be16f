#!/bin/sh
# Boots a stock Debian system with no network device, and runs check.sh in it against a package. Prints TAP.
# The machine's console goes to build/vm-console.log. Arguments after the package go to QEMU.
set -eu
deb=$(realpath -- "${1:?usage: run.sh FILE.deb [QEMU-OPTION]...}")
shift
cd "$(dirname "$0")/../.."
PATH=$PATH:/usr/sbin:/sbin
system=/var/cache/paddock/vm

if [ "$(dpkg --print-architecture)" != amd64 ]; then
    echo "This test needs an amd64 machine." >&2
    exit 1
fi
# shellcheck disable=SC2046 # one word for each package
tests/vm/root.sh $system docker-registry $(dpkg-deb --field "$deb" Depends | tr , '\n' | awk '{ print $1 }') >&2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$deb" "$work/paddock.deb"
cp tests/vm/check.sh "$work"
tar -C "$work" -cf "$work/input.tar" paddock.deb check.sh

# /dev/kvm may exist where the processor offers no virtualization.
accelerator=tcg
if [ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo; then accelerator=kvm; fi
echo "# QEMU with $accelerator"

timeout --foreground 1800 qemu-system-x86_64 -accel $accelerator -m 2G -nodefaults -nic none -display none -no-reboot \
    -kernel $system/kernel -initrd $system/initrd -device virtio-rng-pci \
    -append 'root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.wants=check.service' \
    -drive file=$system/root.img,format=raw,if=virtio,snapshot=on \
    -drive "file=$work/input.tar,format=raw,if=virtio,readonly=on" \
    -serial file:build/vm-console.log -serial stdio "$@" </dev/null | tee "$work/results"
grep -q '^1\.\.' "$work/results" && ! grep -q '^not ok' "$work/results"
