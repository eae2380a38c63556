#!/bin/sh
# Stands in for systemctl on the lab's hosts, which have no cgroups. Their first process starts
# the daemons, as the packaged units would: it forks, and does not wait for readiness.

verb= unit= wanted=
for word; do
    case $word in
    --property=*) wanted=,${word#*=}, ;;
    -*) ;;
    *) [ -z "$verb" ] && verb=$word || unit=${word%.service} ;;
    esac
done
record=/run/units/$unit marker=/etc/systemd/system/$unit.enabled

case $unit in munge | slurmd | slurmctld | slurmdbd | mariadb) load=loaded ;; *) load=not-found ;; esac

look() {
    pid=0 started=0 active=inactive sub=dead
    [ -e "$record" ] && read -r pid started <"$record" || return 0
    if [ -e "/proc/$pid" ]; then active=active sub=running; else pid=0 active=failed sub=failed; fi
}

start() {
    [ $active = active ] && return
    rm -f "$record"
    echo "$unit" >/run/units/requests
    until [ -s "$record" ]; do sleep 0.002; done
}

stop() {
    waited=0
    while [ "$pid" != 0 ] && [ -e "/proc/$pid" ]; do
        case $waited in 0) kill "$pid" ;; 4000) kill -KILL "$pid" ;; esac
        waited=$((waited + 1))
        sleep 0.005
    done
    rm -f "$record"
    active=inactive
}

look
if [ "$verb" = show ]; then
    [ -e "$marker" ] && boot=enabled || boot=disabled
    for pair in LoadState=$load ActiveState=$active SubState=$sub MainPID=$pid Job= \
        ExecMainStartTimestampMonotonic=$started UnitFileState=$boot ConditionResult=yes; do
        case $wanted in *,"${pair%=*}",*) echo "$pair" ;; esac
    done
    exit 0
fi
[ $load = loaded ] || { echo "Failed to $verb $unit.service: Unit $unit.service not found." >&2 && exit 5; }

case $verb in
start) start ;;
stop) stop ;;
restart) stop && start ;;
enable) : >"$marker" ;;
disable) rm -f "$marker" ;;
reset-failed) [ $active != failed ] || rm -f "$record" ;;
*) echo "the lab's systemctl cannot $verb" >&2 && exit 1 ;;
esac
