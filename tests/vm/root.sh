#!/bin/sh
# Makes a stock Debian system for QEMU in OUTDIR (kernel, initrd, root.img) from this machine's apt sources. It is
# kept, and made again only if it lacks one of the PACKAGEs. At boot it runs check.sh from the tar on its second disk.
set -eu

BASE="linux-image-cloud-amd64 systemd-sysv udev dbus kmod procps postgresql runc crun busybox-static curl jq"

write_unit() {
    cat <<'END'
[Unit]
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff
[Service]
Type=oneshot
WorkingDirectory=/root
ExecStart=tar -xf /dev/vdb
ExecStart=sh check.sh
StandardOutput=tty
TTYPath=/dev/ttyS1
END
}

out=${1:?usage: root.sh OUTDIR PACKAGE...}
shift
if [ -f "$out/packages" ] && ! printf '%s\n' "$@" | grep -qvxFf "$out/packages"; then
    exit 0
fi
mkdir -p "$out"
rm -f "$out/packages" "$out/root.img"
draft=$(mktemp -d)
trap 'rm -rf --one-file-system "$draft"' EXIT
chmod 755 "$draft"
root=$draft/root

"$(dirname "$0")/bootstrap.sh" "$root" --include="$BASE $*"

write_unit >"$root/etc/systemd/system/check.service"
echo '/dev/vda / ext4 defaults 0 0' >"$root/etc/fstab"
printf '127.0.0.1 localhost vm\n::1 localhost\n' >"$root/etc/hosts"
echo vm >"$root/etc/hostname"
: >"$root/etc/resolv.conf"
cp "$root"/boot/vmlinuz-* "$out/kernel"
cp "$root"/boot/initrd.img-* "$out/initrd"
mke2fs -q -t ext4 -d "$root" "$out/root.img" 8G
dpkg-query --root "$root" -W -f '${Package}\n' >"$out/packages"
