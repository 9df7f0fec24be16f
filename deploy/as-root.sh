#!/bin/sh
# Runs a command as root: at once if we are, else through sudo, saying why.
[ "$(id -u)" != 0 ] || exec "$@"
echo "Sandboxes need root for their mounts, disks and cgroups, so this runs through sudo." >&2
exec sudo env "PATH=$PATH" "$@"
