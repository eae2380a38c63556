"""Plugins must be installed. Nodes are taken to run the same installation as the head node."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from slurmroll.findings import Finding
from slurmroll.rehearsal import keys
from slurmroll.rehearsal.candidate import Candidate, Setting
from slurmroll.site.model import Site

FILE_MISSING = "plugin_file_missing"

_TYPES = keys.HARMLESS_PLUGINS | keys.OTHER_PLUGINS
_USUAL_DIRECTORIES = (
    "lib*/slurm",
    "lib*/slurm-wlm",
    "lib/*-linux-*/slurm",
    "lib/*-linux-*/slurm-wlm",
)
# Newer versions have these built in.
_BUILT_IN = {"none", "route/default", "route/topology", "launch/slurm"}
_LIBRARY_OF = {"cred/slurm": "auth_slurm.so"}
_NEEDS_FILE = {
    "topology/tree": "topology.conf",
    "topology/block": "topology.conf",
    "job_submit/lua": "job_submit.lua",
    "burst_buffer/lua": "burst_buffer.lua",
    "cli_filter/lua": "cli_filter.lua",
    "jobcomp/lua": "jobcomp.lua",
    "job_container/tmpfs": "job_container.conf",
}


def check(candidate: Candidate, site: Site) -> Iterator[Finding]:
    installed = {path.name for path in _installed(candidate, site)}
    settings = candidate.in_effect()
    if "plugindir" in settings and not installed:
        yield settings["plugindir"].finding("plugin_missing", "holds no plugins")
    for name, setting in settings.items():
        for plugin in _named_by(setting) if name in _TYPES else ():
            library = _LIBRARY_OF.get(plugin, f"{plugin.replace('/', '_')}.so")
            needed = candidate.etc_dir / _NEEDS_FILE[plugin] if plugin in _NEEDS_FILE else None
            if installed and library not in installed:
                message = f"{plugin} is not installed ({library})"
                yield setting.finding("plugin_missing", message)
            elif needed and candidate.read(str(needed)) is None:
                yield setting.finding(
                    FILE_MISSING, f"{plugin} needs {needed}, which does not exist"
                )


def check_scheduler_parameters(
    candidate: Candidate, live: Candidate, site: Site
) -> Iterator[Finding]:
    """Slurm ignores a misspelt one. The names that this version knows are text in its code."""
    setting = candidate.in_effect().get("schedulerparameters")
    if setting is None:
        return
    new = _option_names(setting.value) - _option_names(live.value(setting.name))
    code = _scheduling_code(live, site) if new else b""
    for name in sorted(new):
        if code and not re.search(re.escape(os.fsencode(name)) + b"[=\0]", code):
            message = f"this Slurm does not seem to know {name}, and would ignore it"
            yield setting.finding("unknown_scheduler_parameter", message, "warning")


def _scheduling_code(live: Candidate, site: Site) -> bytes:
    """Empty unless the plugins are found, since they know most of the names."""
    readers = ("sched_", "select_", "preempt_", "priority_", "job_submit_", "libslurm")
    paths = [path for path in _installed(live, site) if path.name.startswith(readers)]
    if paths:
        paths += [site.slurm.sbin_dir / name for name in ("slurmctld", "slurmd")]
        paths += [site.slurm.bin_dir / name for name in ("salloc", "sbatch")]
    return b"".join(path.read_bytes() for path in paths if os.access(path, os.R_OK)).lower()


def _named_by(setting: Setting) -> Iterator[str]:
    kind = _TYPES[setting.name]
    for word in filter(None, setting.value.split(",")):
        # CredType may be written as auth/munge.
        name = word.removeprefix(f"{kind}/").removeprefix("auth/" if kind == "cred" else "")
        if name not in _BUILT_IN and f"{kind}/{name}" not in _BUILT_IN:
            yield f"{kind}/{name}"


def _installed(candidate: Candidate, site: Site) -> list[Path]:
    """Nothing, if they cannot be found."""
    prefix = site.slurm.sbin_dir.resolve().parent
    directories = [Path(text) for text in candidate.value("plugindir").split(":") if text] or [
        path for pattern in _USUAL_DIRECTORIES for path in prefix.glob(pattern)
    ]
    found: list[Path] = []
    for directory in directories:
        with suppress(OSError):
            found += directory.glob("*.so")
    return found


def _option_names(options: str) -> set[str]:
    return {option.partition("=")[0].lower() for option in options.split(",") if option}
