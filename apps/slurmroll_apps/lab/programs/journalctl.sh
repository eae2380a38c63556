#!/bin/sh
# Stands in for journalctl on the lab's hosts: the end of a daemon's latest run.

for word; do
    case $word in --unit=*) exec tail -n 20 "/var/log/${word#*=}.out" ;; esac
done
