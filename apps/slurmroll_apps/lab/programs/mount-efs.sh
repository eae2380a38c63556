#!/bin/sh
# mount.efs SOURCE DIRECTORY: memory in place of EFS. Its files last as long as the lab.
set -eu
store=/run/lab/efs/${1%%:*}
mkdir -p "$store"
mountpoint -q "$store" || mount -t tmpfs "$1" "$store"
mount --bind "$store" "$2"
