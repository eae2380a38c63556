# Hands the lab over to systemd, which sees only the lab's cgroup, units and devices.
set -eu

mkdir /run/lab/dev /run/lab/empty
mount -t tmpfs -o mode=755 dev /run/lab/dev
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} /run/lab/dev
mount --move /run/lab/dev /dev
mount --bind -o ro /proc/sys /proc/sys
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs -o mode=755 log /var/log

# The machine's own units and generators stay out of it.
mount --bind "$LAB_DIR/units" /etc/systemd/system
exec env container=lab SYSTEMD_UNIT_PATH=/etc/systemd/system:/run/systemd/transient \
    SYSTEMD_GENERATOR_PATH=/run/lab/empty SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/lab/empty \
    /lib/systemd/systemd --unit=lab.target
