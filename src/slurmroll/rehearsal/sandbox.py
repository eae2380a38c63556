"""Runs a scratch slurmctld where it can reach nothing and leave nothing.

A program of its own, run by path on the standard library alone, since its start-up is part of
every update. It reads a marshalled request from standard input, and prints the verdict and then
the controller's log. The files live in a tmpfs that only the namespace sees, and the kernel
ends everything in there when this process ends.
"""

# Importing pathlib would add a third to that start-up.
# ruff: noqa: PTH110, PTH123

import _socket
import ctypes
import fcntl
import marshal
import os
import sys
import time

# It exists on every Linux, and nothing that Slurm needs is installed there.
SCRATCH = "/dev/shm"
MUNGE_SOCKET = f"{SCRATCH}/munge.socket"

ANSWERED, EXITED, STALLED, NO_SANDBOX = "answered", "exited", "stalled", "no-sandbox"

_NEW_MOUNT, _NEW_UTS, _NEW_IPC = 0x20000, 0x4000000, 0x8000000
_NEW_USER, _NEW_PID, _NEW_NET = 0x10000000, 0x20000000, 0x40000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE = 1, 32, 0x1000, 0x4000, 0x40000
_MS_LOCKED = {"nosuid": 2, "nodev": 4, "noexec": 8}
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000
_PR_SET_PDEATHSIG, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 1, 24, 38
_CAP_DAC_OVERRIDE, _CAP_SETGID = 1, 6
_SIGKILL = 9
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1

_libc = ctypes.CDLL(None, use_errno=True)


def main() -> None:
    files, munged, controller, ping, seconds = marshal.loads(sys.stdin.buffer.read())
    try:
        _enter_namespaces()
        _make_read_only()
        _cover_live_paths()
        _bring_up_loopback()
        _give_up_privileges()
    except OSError as error:
        print(NO_SANDBOX, error, sep="\n")
        return
    os.chdir(SCRATCH)
    os.umask(0o077)
    for name, content in files.items():
        _write(name, content)
    has_munge = not munged or _start_munged(munged, seconds)
    verdict = _watch(controller, ping, seconds) if has_munge else EXITED
    with open("output", "rb") as log:
        sys.stdout.buffer.write(f"{verdict}\n".encode() + log.read())


def _enter_namespaces() -> None:
    """Returns in the first process of the new namespaces."""
    uid, gid = os.geteuid(), os.getegid()
    flags = _NEW_MOUNT | _NEW_UTS | _NEW_IPC | _NEW_PID | _NEW_NET
    _call("unshare", flags | (_NEW_USER if uid else 0))
    if uid:
        _write("/proc/self/setgroups", b"deny")
        _write("/proc/self/uid_map", b"%d %d 1" % (uid, uid))
        _write("/proc/self/gid_map", b"%d %d 1" % (gid, gid))
    if first := os.fork():
        os._exit(1 if os.waitpid(first, 0)[1] else 0)
    _call("prctl", _PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
    _call("mount", None, b"/", None, _MS_REC | _MS_PRIVATE, None)


def _make_read_only() -> None:
    attributes = (ctypes.c_uint64 * 4)(_MS_RDONLY)
    try:
        _call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, b"/", _AT_RECURSIVE, attributes, 32)
    except OSError:
        remount_each_read_only()


def remount_each_read_only() -> None:
    """For kernels before 5.12."""
    with open("/proc/self/mountinfo", "rb") as table:
        rows = [line.split() for line in table]
    for row in rows:
        directory = row[4].decode("unicode_escape").encode("latin-1")
        kept = sum(_MS_LOCKED.get(option, 0) for option in row[5].decode().split(","))
        try:
            _call("mount", None, directory, None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | kept, None)
        except OSError:
            # One that is covered by another, or closed to us, is out of the controller's reach.
            if os.access(directory, os.W_OK) and os.path.ismount(directory):
                raise


def _cover_live_paths() -> None:
    _call("mount", b"proc", b"/proc", b"proc", _MS_RDONLY | sum(_MS_LOCKED.values()), None)
    # auth/slurm puts its socket in the last two.
    for directory in (SCRATCH, *filter(os.path.isdir, ("/run/slurm", "/run/slurmctld"))):
        _call("mount", b"scratch", directory.encode(), b"tmpfs", 0, b"mode=700")
    if os.path.exists("/dev/log"):
        _call("mount", b"/dev/null", b"/dev/log", None, _MS_BIND, None)


def _bring_up_loopback() -> None:
    handle = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    up = _IFF_UP.to_bytes(2, sys.byteorder)
    fcntl.ioctl(handle, _SIOCSIFFLAGS, b"lo".ljust(16, b"\0") + up.ljust(24, b"\0"))
    # Slurm resolves nothing while 127.0.0.1 is the only address.
    address = _socket.AF_INET.to_bytes(2, sys.byteorder) + bytes((0, 0, 127, 0, 0, 2))
    fcntl.ioctl(handle, _SIOCSIFADDR, b"lo:1".ljust(16, b"\0") + address.ljust(24, b"\0"))
    handle.close()


def _give_up_privileges() -> None:
    """The controller may read any file and drop its groups, but not undo the sandbox."""
    with open("/proc/sys/kernel/cap_last_cap", "rb") as last:
        capabilities = set(range(int(last.read()) + 1))
    for capability in capabilities - {_CAP_DAC_OVERRIDE, _CAP_SETGID}:
        _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def _start_munged(argv: list[str], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    daemon = _spawn(argv, "slurm.conf", "munged.log")
    while not os.path.exists(MUNGE_SOCKET):
        if os.waitpid(daemon, os.WNOHANG)[0] or time.monotonic() > deadline:
            _write("output", b"fatal: munged does not run, and a scratch one did not start\n")
            return False
        time.sleep(0.002)
    return True


def _watch(controller: list[str], ping: list[str], seconds: float) -> str:
    deadline = time.monotonic() + seconds
    daemon = _spawn(controller, "slurm.conf", "output")
    client = None
    while time.monotonic() < deadline:
        if client is None and _is_listening():
            client = _spawn(ping, "client.conf", os.devnull)
        # Whichever ends first: 24.11 listens before it has judged its configuration.
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == daemon:
            return EXITED
        if ended == client:
            if status == 0:
                return ANSWERED
            client = None
        time.sleep(0.002)
    return STALLED


def _is_listening() -> bool:
    # Not /proc/net/tcp, which walks the whole machine's hash table.
    with open("/proc/net/sockstat", "rb") as counts:
        return b"TCP: inuse 0 " not in counts.read()


def _spawn(argv: list[str], conf: str, output: str) -> int:
    env = {"SLURM_CONF": f"{SCRATCH}/{conf}", "LC_ALL": "C"}
    # A site's Slurm may need it to find its libraries.
    env |= {key: value for key, value in os.environ.items() if key == "LD_LIBRARY_PATH"}
    redirections = [
        (os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    return os.posix_spawn(argv[0], argv, env, file_actions=redirections)


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


def _call(function: str, *args: object) -> None:
    words = (ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)
    if getattr(_libc, function)(*words) < 0:
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)
