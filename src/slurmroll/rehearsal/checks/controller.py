"""Who and where the controller is. The scratch controller gets values of its own for these."""

# Unlike pathlib, os.path says no to a path that is too long or closed to us.
# ruff: noqa: PTH110, PTH112, PTH120

import os
import pwd
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from slurmroll.findings import Finding
from slurmroll.rehearsal import keys
from slurmroll.rehearsal.candidate import SLURM_CONF, Candidate, Setting

_CUTS_NODES_OFF = {
    *keys.AUTHENTICATION,
    "plugindir",
    "slurmctldport",
    "slurmdport",
    "selecttype",
    "slurmuser",
}


def check(candidate: Candidate, live: Candidate) -> Iterator[Finding]:
    yield from _host(candidate, live)
    before = {name: setting.value for name, setting in live.in_effect().items()}
    for name, setting in candidate.in_effect().items():
        if name == "clustername":
            yield from _cluster_name(setting, candidate, live)
        elif setting.value != before.get(name):
            yield from _changed(setting, before)


def _changed(setting: Setting, before: Mapping[str, str]) -> Iterator[Finding]:
    name, value = setting.name, setting.value
    if name in keys.CONTROLLER_FILES:
        directory = os.path.dirname(value)
        if "%" not in directory and not os.path.isdir(directory):
            yield setting.finding("path_missing", f"there is no directory {directory}")
    elif name == "statesavelocation":
        if name in before and os.path.realpath(value) != os.path.realpath(before[name]):
            message = f"slurmctld would forget every job and drain that it saved in {before[name]}"
            yield setting.finding("state_moved", message)
    elif name == "slurmuser" and not _is_user(value):
        yield setting.finding("unknown_user", f"there is no user {value} here")
    elif name == "authinfo":
        for path in (option.removeprefix("socket=") for option in value.split(",")):
            if path.startswith("/") and not os.path.exists(path):
                yield setting.finding("path_missing", f"there is no socket {path}")
    if name in _CUTS_NODES_OFF and before:
        message = "a change here can cut running nodes and jobs off, which no rehearsal shows"
        yield setting.finding("not_rehearsed", message, "warning")


def _host(candidate: Candidate, live: Candidate) -> Iterator[Finding]:
    primary, before = (
        next((s for s in files.settings() if s.name in keys.CONTROLLER_HOSTS), None)
        for files in (candidate, live)
    )
    if primary is None:
        message = "no SlurmctldHost is set"
        yield Finding(
            code="no_controller", message=message, file=str(candidate.etc_dir / SLURM_CONF)
        )
        return
    here = socket.gethostname()
    known = {here, here.partition(".")[0], "localhost", before and before.value.partition("(")[0]}
    if primary.value.partition("(")[0] not in known:
        message = f"this machine is {here}, so slurmctld would refuse to start on it"
        yield primary.finding("wrong_controller", message)


def _cluster_name(setting: Setting, candidate: Candidate, live: Candidate) -> Iterator[Finding]:
    saved = live.value("clustername")
    if state := candidate.value("statesavelocation"):
        with suppress(OSError):
            saved = Path(state, "clustername").read_text(errors="replace").partition("|")[0].strip()
    if saved and saved.lower() != setting.value.lower():
        message = f"the saved state is that of cluster {saved}, so slurmctld would not start"
        yield setting.finding("cluster_renamed", message)


def _is_user(user: str) -> bool:
    try:
        return bool(pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user))
    except (KeyError, OverflowError):
        return False
