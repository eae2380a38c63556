# The lab's first process. Every mount here is private to the lab's mount namespace.
set -eu

mount --no-mtab -t tmpfs -o mode=755 run /run
mkdir -p /run/munge /run/lab/{etc,etc.work,sbin,nodes,efs,volumes}
mount --bind "$LAB_DIR/log" /var/log

source "$LAB_PROGRAMS/choose-slurm.sh"

install -m 755 "$LAB_PROGRAMS/mount-efs.sh" /run/lab/sbin/mount.efs
install -m 755 "$LAB_PROGRAMS/exportfs.sh" /run/lab/sbin/exportfs
mount -t overlay -o "lowerdir=/run/lab/sbin:$(realpath /sbin)" sbin /sbin

mount -t overlay -o lowerdir=/etc,upperdir=/run/lab/etc,workdir=/run/lab/etc.work etc /etc
rm -f /etc/hostname /etc/hosts /etc/nsswitch.conf
echo "$LAB_HOSTNAME" | tee /etc/hostname >/proc/sys/kernel/hostname
printf '%s\n' "127.0.0.1 localhost" "$LAB_ADDRESS $LAB_HOSTNAME database accounting" >/etc/hosts
echo "ec2-user:x:4242:4242::/:/bin/sh" >>/etc/passwd
# Without DNS, an unknown name fails at once and not after 10 s.
printf '%s: files\n' passwd group hosts >/etc/nsswitch.conf

ip -batch - <<END
link set lo up
link add nodes address 02:00:00:00:00:01 type bridge
address add $LAB_ADDRESS/16 dev nodes
link set nodes up
END

ln -s "$LAB_DIR/exports" /run/lab/exports
exportfs -ra
mkfifo /run/lab/cloud

exec "$@"
