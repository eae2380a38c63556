#!/bin/sh
# exportfs -ra | -s: loads the lab's exports file, or lists what was loaded. Nothing is served.
set -eu
loaded=/run/lab/exports.loaded
case $* in
-ra)
    sed -e :a -e '/\\$/{N;s/\\\n/ /;ba}' -e 's/#.*//' -e 's/"//g' /run/lab/exports |
        awk '{ for (i = 2; i <= NF; i++) print $1, $i }' >$loaded.new
    mv $loaded.new $loaded
    ;;
-s) cat $loaded ;;
*)
    echo "exportfs: the lab knows only -ra and -s" >&2
    exit 1
    ;;
esac
