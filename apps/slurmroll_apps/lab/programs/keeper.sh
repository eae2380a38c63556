# keeper.sh COMMAND...: run the lab until standard input closes, as it does when its maker dies.
# With LAB_CGROUP, run it in that new cgroup, and remove the cgroup afterwards.

if [[ -n $LAB_CGROUP ]]; then
    mkdir "$LAB_CGROUP" || exit
fi
(
    if [[ -n $LAB_CGROUP ]]; then
        echo "$BASHPID" >"$LAB_CGROUP/cgroup.procs" || exit
    fi
    exec setpriv --pdeathsig KILL "$@" </dev/null
) &

setpriv --pdeathsig KILL cat <&0 >/dev/null &
wait -n
kill -KILL $(jobs -pr) 2>/dev/null
wait 2>/dev/null

# A cgroup stays busy until its last process has gone.
for _ in {1..200}; do
    [[ -d $LAB_CGROUP ]] || break
    find "$LAB_CGROUP" -depth -type d -delete 2>/dev/null || sleep 0.05
done
