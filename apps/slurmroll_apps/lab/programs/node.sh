# node.sh NAME ADDRESS MAC: the first process of a compute node, whose jobs all end with it.
set -eu

echo "$1" >/proc/sys/kernel/hostname
echo ready
read -r _ # the cloud has plugged in eth0
ip -batch - <<END
link set lo up
link set eth0 address $3 up
address add $2/16 dev eth0
END

rm -rf "/run/lab/nodes/$1"
mkdir "/run/lab/nodes/$1"
slurmd -D -N "$1" >/dev/null 2>&1 || true
exec sleep infinity # a machine outlives its slurmd
