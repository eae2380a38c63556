# The verbs of a visit, for any POSIX shell with coreutils. Calls to them follow this text.
# File contents pass only through shell builtins and pipes, so no process list shows them.

PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL
umask 022
cd /

# A login's own chatter lacks the mark.
say() { printf '\n@slurmroll %s\n' "$*"; }
say_text() { say "$1" "$(printf %s "$2" | tail -c 4000 | base64 -w0)"; }

# Once the caller has gone, `say` ends the shell, so that no further act follows.
act() {
    if output=$("$@" 2>&1); then say done; else say_text failed "$output" && false; fi
}
look() {
    if output=$("$@" 2>&1); then say seen "$output"; else say_text blind "$output"; fi
}

write() { # path owner mode base64
    target=$(readlink -m -- "$1") || return
    folder=${target%/*}/
    make_directory "$folder" && draft=$(mktemp -- "$folder.slurmroll.XXXXXXXX") || return
    if printf %s "$4" | base64 -d >"$draft" && set_access "$draft" "$2" "$3" &&
        sync -- "$draft" && mv -fT -- "$draft" "$target"; then
        sync -- "$folder"
    else
        rm -f -- "$draft"
        false
    fi
}

remove() {
    [ -e "$1" ] || [ -L "$1" ] || return 0
    rm -- "$1" && sync -- "${1%/*}/"
}

make_directory() { [ -d "$1" ] || mkdir -p -- "$1"; }

set_access() { # path owner mode
    { [ -z "$2" ] || chown -- "$2" "$1"; } && { [ -z "$3" ] || chmod -- "$3" "$1"; }
}

entry() {
    if [ -e "$1" ]; then stat -L -c '%f/%u/%g/%s/%U/%G' -- "$1"; fi
}

file() {
    about=$(entry "$1") && [ -n "$about" ] || return 0
    size=${about#*/*/*/}
    if [ ! -f "$1" ] || [ "${size%%/*}" -gt "$largest" ]; then
        echo "it is not a regular file of at most $largest bytes"
        return 1
    fi
    digest=$(sha256sum <"$1") || return
    case $known in
    *"${digest%% *}"*) printf '%s/#%s' "$about" "${digest%% *}" ;;
    *) printf '%s/=' "$about" && base64 -w0 <"$1" ;;
    esac
}

# Each daemon is given as: manager name url.

stop() { "$1_stop" "$2" "$3"; }

start() { # ... the kind of socket that it serves on, and the setting that names its log
    began=$(date +%s)
    "$1_start" "$2" "$3" && serves "$("$1_pid" "$2" "$3")" "$4" && return
    "$1_output" "$2" "$3" 2>/dev/null
    [ -z "$5" ] || last_words "$5" 2>/dev/null
    false
}

# Those of Slurm 22.05 reach its log file and not the journal.
last_words() {
    log=$(sed -n "s/^\s*$1\s*=\s*\"\?\([^\"#[:space:]]*\).*/\1/Ip" "$etc"/*.conf /run/slurm/conf/*.conf |
        sed -n "s/%[hn]/$(uname -n | cut -d . -f 1)/g; \$p")
    [ -f "$log" ] && [ "$(stat -L -c %Y -- "$log")" -ge "$began" ] &&
        tail -n 3 -- "$log" | grep 'fatal: '
}

restart() { stop "$@" && start "$@"; }

# Slurm's daemons load their files and plugins before they listen.
serves() { # pid kind
    until listens "$1" "$2"; do
        lives "$1" || return
        if [ "$(date +%s)" -ge $((began + patience)) ]; then
            echo "it runs, but does not listen after $patience s"
            return 1
        fi
        sleep 0.03
    done
    sleep 0.1
    lives "$1"
}

lives() {
    { read -r status <"/proc/${1:-0}/stat"; } 2>/dev/null || status=Z
    case ${status##*) } in [ZX]*) sleep 0.2 && false ;; esac # its last words reach the log
}

listens() { # pid kind; a wrapper script's children count too
    sockets=$(ls -l "/proc/$1/fd/" 2>&1 && for child in $(cat "/proc/$1"/task/*/children); do
        ls -l "/proc/$child/fd/"
    done 2>&1) 2>/dev/null
    case $sockets in *"Permission denied"*) return ;; esac # as in a container: it can only live
    for inode in $("listening_$2"); do
        case $sockets in *"socket:[$inode]"*) return ;; esac
    done
    false
}

listening_tcp() {
    for table in /proc/net/tcp /proc/net/tcp6; do
        # Listeners come first, and a busy host has thousands of other rows.
        [ -e $table ] && tail -n +2 $table | while read -r _ _ _ state _ _ _ _ _ inode _; do
            [ "$state" = 0A ] || break
            echo "$inode"
        done
    done
}

listening_unix() {
    cat /proc/net/unix | while read -r _ _ _ flags _ _ inode _; do
        [ "$flags" != 00010000 ] || echo "$inode"
    done
}

unit() { systemctl --no-ask-password "$@"; }
unit_is() { [ "$(unit show "--property=${2%=*}" -- "$1")" = "$2" ]; }

systemd_show() { shown=$(unit show "--property=$properties" -- "$1") && echo $shown; }
systemd_pid() { shown=$(unit show --property=MainPID -- "$1") && echo "${shown#*=}"; }
systemd_stop() { unit stop -- "$1" || unit_is "$1" LoadState=not-found; }
systemd_enable() { unit enable -- "$1"; }
systemd_disable() { unit disable -- "$1" || unit_is "$1" LoadState=not-found; }

systemd_start() {
    unit reset-failed -- "$1" 2>/dev/null # at its limit of starts, systemd would refuse
    unit start -- "$1" || return
    if unit_is "$1" ConditionResult=no; then
        echo "a Condition line of its unit does not hold; see: systemctl status $1"
        return 1
    fi
}

systemd_output() { journalctl "--unit=$1" "--since=@$began" --lines=20 --output=cat --quiet; }

# Any password comes from the host's own supervisord.conf.
program() { supervisorctl "--serverurl=$3" "$1" "$2"; }

supervisord_show() {
    shown=$(program status "$@")
    case $shown in
    *"no such process"*) echo MISSING ;;
    *" RUNNING "*) shown=${shown#* pid } && running RUNNING "${shown%%,*}" ;;
    *" STARTING"*) running STARTING "$(supervisord_pid "$@")" ;;
    "$1 "*) set -- $shown && echo "$2" ;;
    *) echo "$shown" && false ;;
    esac
}

running() { echo "$1 $2@$(cut -d ' ' -f 22 "/proc/$2/stat" 2>/dev/null)"; }

supervisord_pid() { program pid "$@"; }
supervisord_start() { program start "$@"; }
supervisord_stop() { program stop "$@" || [ "$(supervisord_show "$@")" = MISSING ]; }
supervisord_enable() { :; }
supervisord_disable() { :; }
supervisord_output() { program tail "$@" | tail -n 20; }
