"""What a lab needs to have real systemd as its first process."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from slurmroll.errors import Refused

_EMPTY_TARGETS = ("sysinit", "basic", "sockets", "network", "network-online", "multi-user")


def new_cgroup() -> Path:
    """A path below our own cgroup. The lab's keeper makes it and removes it."""
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    top = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    if top is None:
        raise Refused("no_lab", "systemd in the lab needs a mounted cgroup2 hierarchy")
    own = ("\n" + Path("/proc/self/cgroup").read_text()).partition("\n0::/")[2].partition("\n")[0]
    return Path(top, own, f"slurmroll-lab-{secrets.token_hex(4)}")


def unit_files(root: Path, environment: Mapping[str, str]) -> dict[str, str]:
    variables = " ".join(f'"{key}={value}"' for key, value in environment.items())
    return {
        **{f"{name}.target": "[Unit]\n" for name in (*_EMPTY_TARGETS, "shutdown")},
        "lab.target": "[Unit]\nWants=supervisord.service systemd-journald.service\n",
        "service.d/lab.conf": f"[Service]\nEnvironment={variables}\n",
        "supervisord.service": f"[Service]\nExecStart=supervisord -c {root}/supervisord.conf\n",
        # As packaged: started once it is forked, and with the default limit of 5 starts in 10 s.
        "slurmctld.service": (
            "[Service]\nExecStart=slurmctld -D\n[Install]\nWantedBy=multi-user.target\n"
        ),
        "systemd-journald.service": (
            "[Unit]\nDefaultDependencies=no\n[Service]\nType=notify\nStandardOutput=null\n"
            "ExecStart=/lib/systemd/systemd-journald\n"
        ),
        "supervisord.service.d/order.conf": "[Unit]\nAfter=systemd-journald.service\n",
    }
