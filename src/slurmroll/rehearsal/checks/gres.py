"""gres.conf, which the controller reads only for cloud nodes and slurmd reads for the rest."""

import re
from collections.abc import Iterator

from slurmroll.findings import Finding
from slurmroll.rehearsal.candidate import GRES_CONF, Candidate, settings_of

_KEYS = {
    *("nodename", "name", "type", "count", "file", "files", "multiplefiles"),
    *("cores", "cpus", "links", "link", "flags", "autodetect"),
}
_COUNT = re.compile(r"[0-9]+[KMGTP]?", re.IGNORECASE)


def check(candidate: Candidate) -> Iterator[Finding]:
    types = candidate.value("grestypes").lower().split(",")
    for line in candidate.files.get(GRES_CONF, ()):
        settings = settings_of(line)
        if not {"name", "autodetect"} & {setting.name for setting in settings}:
            yield settings[0].finding("bad_gres", "the line has no Name")
        for setting in settings:
            name, value = setting.name, setting.value
            if name not in _KEYS:
                yield setting.finding("bad_gres", "gres.conf has no such key")
            elif name == "name" and value.lower() not in types:
                yield setting.finding("bad_gres", f"{value} is not in slurm.conf's GresTypes")
            elif name == "count" and not _COUNT.fullmatch(value):
                yield setting.finding("bad_gres", f"{value} is not a count")
            elif name in ("file", "files", "multiplefiles") and not value.startswith("/"):
                yield setting.finding("bad_gres", f"{value} is not an absolute path")
