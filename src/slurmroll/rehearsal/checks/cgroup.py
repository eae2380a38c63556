"""cgroup.conf, with which slurmd will not start if it is wrong."""

import re
from collections.abc import Iterator

from slurmroll.findings import Finding
from slurmroll.rehearsal.candidate import CGROUP_CONF, Candidate

_YES_OR_NO = re.compile(r"yes|no|true|false|up|down|0|1", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?|infinite|unlimited", re.IGNORECASE)
_PLUGIN = re.compile(r"autodetect|disabled|cgroup/v[12]")
_ANYTHING = re.compile(".*")
# The keys of 22.05 and 24.11 together.
_FORMS = {
    _YES_OR_NO: (
        *("cgroupautomount", "constraincores", "constraindevices", "constrainkmemspace"),
        *("constrainramspace", "constrainswapspace", "enablecontrollers", "ignoresystemd"),
        *("ignoresystemdonfailure", "signalchildrenprocesses", "taskaffinity"),
    ),
    _NUMBER: (
        *("allowedkmemspace", "allowedramspace", "allowedswapspace", "maxkmempercent"),
        *("maxrampercent", "maxswappercent", "memoryswappiness", "minkmemspace", "minramspace"),
        "systemdtimeout",
    ),
    _PLUGIN: ("cgroupplugin",),
    _ANYTHING: ("cgroupmountpoint", "cgroupreleaseagentdir", "alloweddevicesfile"),
}
_FORM_OF = {key: form for form, names in _FORMS.items() for key in names}


def check(candidate: Candidate) -> Iterator[Finding]:
    for setting in candidate.settings(CGROUP_CONF):
        if setting.name not in _FORM_OF:
            # A newer Slurm may know it. If this one does not, the scratch controller says so.
            yield setting.finding("bad_cgroup", "is not a known key of cgroup.conf", "warning")
        elif not _FORM_OF[setting.name].fullmatch(setting.value):
            yield setting.finding("bad_cgroup", f"cannot be {setting.value!r}")
