# What the hosts of a lab have in common: a bridge, their disks, and programs.
set -eu

mount --no-mtab -t tmpfs -o mode=755 run /run
mkdir -p /run/lab/{bin,disks,shared/etc,shared/state}
source "$LAB_PROGRAMS/choose-slurm.sh"

# Whatever a host's slurmd is told, it finds none of this machine's cgroups.
mount -t tmpfs -o ro,size=4k none /sys/fs/cgroup

install -m 755 "$LAB_PROGRAMS/systemctl.sh" /run/lab/bin/systemctl
install -m 755 "$LAB_PROGRAMS/journalctl.sh" /run/lab/bin/journalctl
mount -t overlay -o lowerdir=/run/lab/bin:/usr/bin bin /usr/bin
chown slurm: /run/lab/shared/state

ip link add hosts type bridge
ip link set hosts up
touch /run/lab/switch
mount --bind /proc/self/ns/net /run/lab/switch

touch /run/lab/ready
exec sleep infinity
