"""Linux calls that `os` lacks in a Python built for an old glibc, as conda-forge's is."""

import os

_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279, "ppc64le": 360}
_MFD_CLOEXEC = 1
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # on each of those


def memfd_create(name: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    return _call(_MEMFD_CREATE[os.uname().machine], name.encode(), _MFD_CLOEXEC)


def pidfd_open(pid: int) -> int:
    return _call(_PIDFD_OPEN, pid, 0)


def pidfd_send_signal(descriptor: int, signal: int) -> None:
    _call(_PIDFD_SEND_SIGNAL, descriptor, signal, None, 0)


def _call(number: int, *arguments: int | bytes | None) -> int:
    import ctypes

    result: int = ctypes.CDLL(None, use_errno=True).syscall(number, *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
