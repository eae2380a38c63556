#!/bin/sh
# mount.efs SOURCE DIRECTORY: memory in place of EFS. Its files last as long as the lab.
set -eu
store=/run/lab/efs/${1%%:*}
if [ -e "$store.unreachable" ]; then
    echo "Failed to resolve ${1%%:*}" >&2
    exit 1
fi
mkdir -p "$store"
mountpoint -q "$store" || mount -t tmpfs "$1" "$store"
mount --bind "$store" "$2"
