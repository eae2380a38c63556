"""The files of ops/, with this machine's paths in them."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from slurmroll.errors import Refused

# The wheel carries a copy of the folder; an editable install reads the clone's.
_PACKAGED = Path(__file__).with_name("ops")
OPS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "ops"

# As the units spell them.
PROGRAM = "/opt/slurmroll/bin/slurmroll"
REDIS_SERVER = "/usr/bin/redis-server"
SITE_FILE = "/etc/slurmroll/site.yaml"

_HEADER = "# `slurmroll init --install` rewrites this file. Change it with: systemctl edit {}\n"


def unit_text(name: str, paths: Mapping[str, Path]) -> str:
    """`paths` gives what stands for each of the three above."""
    text = (OPS / "systemd" / name).read_text()
    usual = "|".join(map(re.escape, paths))
    return _HEADER.format(name) + re.sub(usual, lambda match: _word(paths[match[0]]), text)


def _word(path: Path) -> str:
    text = str(path)
    # A program's path and its arguments have different escapes for these, or none.
    if not text.isprintable() or re.search(r"""[\\"'$]""", text):
        raise Refused("bad_path", f"a unit cannot name {text!r}: use a path of plainer characters")
    return (json.dumps(text, ensure_ascii=False) if " " in text else text).replace("%", "%%")
