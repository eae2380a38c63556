# The lab's first process. Every mount here is private to the lab's mount namespace.
set -eu

mount --no-mtab -t tmpfs -o mode=755 run /run
mkdir -p /run/munge /run/lab/{etc,etc.work,sbin,nodes}

if [[ -n $LAB_USR ]]; then
    # Read-only, and with the machine's Python still showing through.
    mount -t overlay -o "lowerdir=$LAB_USR:/usr" usr /usr
    for plugins in "$LAB_USR"/lib/*/slurm-wlm; do
        mount --bind -o ro "$plugins" "/usr${plugins#"$LAB_USR"}"
    done
fi

install -m 755 "$LAB_PROGRAMS/mount-efs.sh" /run/lab/sbin/mount.efs
mount -t overlay -o "lowerdir=/run/lab/sbin:$(realpath /sbin)" sbin /sbin

mount -t overlay -o lowerdir=/etc,upperdir=/run/lab/etc,workdir=/run/lab/etc.work etc /etc
rm -f /etc/hostname /etc/hosts /etc/nsswitch.conf
echo "$LAB_HOSTNAME" | tee /etc/hostname >/proc/sys/kernel/hostname
printf '%s\n' "127.0.0.1 localhost" "$LAB_ADDRESS $LAB_HOSTNAME" >/etc/hosts
# Without DNS, an unknown name fails at once and not after 10 s.
printf '%s: files\n' passwd group hosts >/etc/nsswitch.conf

ip -batch - <<END
link set lo up
link add nodes address 02:00:00:00:00:01 type bridge
address add $LAB_ADDRESS/16 dev nodes
link set nodes up
END

(umask 077 && head -c 128 /dev/urandom >/run/lab/munge.key)
mkfifo /run/lab/cloud

exec "$@"
