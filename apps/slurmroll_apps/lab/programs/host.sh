# host.sh NAME ADDRESS MAC PLUG: the first process of a host, which also runs its daemons.
set -eu
name=$1 disk=/run/lab/disks/$1

echo "$name" >/proc/sys/kernel/hostname
ip -batch - <<END
link set lo up
link add eth0 address $3 type veth peer name $4 netns /run/lab/switch
address add $2/16 dev eth0
link set eth0 up
END
nsenter --net=/run/lab/switch ip link set "$4" master hosts up

[[ -d $disk ]] && is_new=false || is_new=true
mkdir -p "$disk"/{etc,etc.work,spool/slurmctld,lib} "$LAB_DIR/log/$name"
mount -t overlay -o "lowerdir=/etc,upperdir=$disk/etc,workdir=$disk/etc.work" etc /etc
mount --bind "$disk/spool" /var/spool
mount --bind "$disk/lib" /var/lib
mount --bind "$LAB_DIR/log/$name" /var/log

if $is_new; then
    # As the packages leave a machine: nothing configured, and a munge key of its own.
    rm -rf /etc/{hostname,hosts,nsswitch.conf,resolv.conf,shadow,slurm,slurmroll,munge,ssh}
    rm -rf /etc/default/{munge,slurm*} /etc/sysconfig/slurm* /etc/systemd/system
    mkdir -p /etc/slurm /etc/systemd/system /var/lib/slurm/{slurmd,slurmctld} /var/log/slurm
    chown -R slurm: /var/lib/slurm /var/log/slurm /var/spool/slurmctld
    install -d -o munge -g munge -m 700 /etc/munge /var/lib/munge
    head -c 128 /dev/urandom | install -o munge -g munge -m 600 /dev/stdin /etc/munge/munge.key
    cp -r "$LAB_DIR/etc/." /etc
    install -m 600 "$LAB_DIR/keys/$name" /etc/ssh/host_key
    echo "$name" >/etc/hostname
    sed -i 's|^root:.*|root:x:0:0::/run/root:/bin/sh|' /etc/passwd
    echo "guest:x:4242:4242::/:/bin/sh" >>/etc/passwd
fi
[[ -z $LAB_SHARED_ETC ]] || mount --bind /run/lab/shared/etc /etc/slurm
[[ -z $LAB_SHARED_STATE ]] || mount --bind /run/lab/shared/state /var/spool/slurmctld

mount --no-mtab -t tmpfs -o mode=755 run /run
mkdir /run/{lab,root,sshd,units}
install -d -o munge -g munge /run/munge
install -d -o slurm -g slurm /run/slurm

daemon() {
    for options in /etc/{default,sysconfig}/"$1"; do
        [[ ! -e $options ]] || source "$options"
    done
    case $1 in
    munge) exec setpriv --reuid=munge --regid=munge --clear-groups munged --foreground ;;
    slurmd) exec slurmd -D -s ${SLURMD_OPTIONS:-} ;;
    slurmctld | slurmdbd) exec "$1" -D -s ;;
    mariadb) exec mariadbd "--defaults-file=$LAB_DIR/mariadb.cnf" ;;
    esac
}

launch() {
    [[ ! -e /var/log/$1.out ]] || cat "/var/log/$1.out" >>"/var/log/$1.earlier"
    daemon "$1" >"/var/log/$1.out" 2>&1 3>&- &
    read -r uptime _ </proc/uptime
    echo "$! ${uptime/./}0000" >"/run/units/$1"
}

mkfifo /run/units/requests
exec 3<>/run/units/requests
for unit in munge slurmdbd slurmctld slurmd; do
    [[ ! -e /etc/systemd/system/$unit.enabled ]] || launch $unit
done
/usr/sbin/sshd -E /var/log/sshd.log 3>&-
until [[ -e /run/sshd.pid ]]; do sleep 0.01; done
touch "/run/lab/booted-$name"

set +e
while true; do
    read -r -u 3 unit && launch "$unit"
done
