"""Names that reach SSH's command line and `render`'s folders."""

import re

_HOST = re.compile(r"[A-Za-z0-9_:][A-Za-z0-9_.:-]{0,252}")

# A node in no partition, which lets slurmctld start before there is a real one.
PLACEHOLDER_NODE = "nonesuch"


def is_host_name(name: str) -> bool:
    return _HOST.fullmatch(name) is not None
