# Sourced by a lab's first process, whose mounts are private to the lab.

if [[ -n $LAB_USR ]]; then
    # Read-only, and with the machine's Python still showing through.
    mount -t overlay -o "lowerdir=$LAB_USR:/usr" usr /usr
    for plugins in "$LAB_USR"/lib/*/slurm-wlm; do
        mount --bind -o ro "$plugins" "/usr${plugins#"$LAB_USR"}"
    done
fi

# Accounting asks for a plugin that would make cgroups on this machine. This one reads /proc.
for plugin in /usr/lib/*/slurm-wlm/jobacct_gather_cgroup.so; do
    [[ -e $plugin ]] && mount --bind -o ro "${plugin%cgroup.so}linux.so" "$plugin"
done
