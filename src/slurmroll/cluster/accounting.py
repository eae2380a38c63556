"""What accounting needs on any cluster: a password that slurmdbd reads back, and its first rows."""

import re
from dataclasses import dataclass
from typing import Literal

from slurmroll.cluster.interface import Files
from slurmroll.errors import Refused
from slurmroll.site.model import Site
from slurmroll.slurm.syntax import format_pairs

DEFAULT_ACCOUNT = "pcdefault"
SLURMDBD_PORT = 6819

# Slurm has no escape for a double quote, so a value that holds one must go unquoted.
_UNWRITABLE = re.compile(r'[\n\r\0]|".*\s|\s.*"|^"[^"]*"$', re.ASCII)
_DEFAULT_USER = re.compile(r"""^cfn_cluster_user=["']?(\w[\w.@-]*)""", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Entry:
    """Something that slurmdbd must know of."""

    kind: Literal["cluster", "account", "administrator"]
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def wanted_entries(site: Site, files: Files, cluster: str, slurm_user: str) -> list[Entry]:
    """In the order in which they can be added."""
    cfnconfig = files.read(str(site.parallelcluster.etc_dir / "cfnconfig"))
    users = [slurm_user, *_DEFAULT_USER.findall(cfnconfig.content if cfnconfig else "")[-1:]]
    return [
        Entry("cluster", cluster.lower()),
        Entry("account", DEFAULT_ACCOUNT),
        *(Entry("administrator", user) for user in dict.fromkeys(users)),
    ]


def password_line(password: str) -> str:
    """The StoragePass line, without its newline. Raises `Refused` if Slurm could not read it."""
    if _UNWRITABLE.search(password):
        raise Refused(
            "password_unusable",
            "slurmdbd.conf cannot hold the database's password: it has a line break or a NUL, "
            "a double quote as well as white space, or double quotes at both ends",
        )
    return format_pairs([("StoragePass", password)])


def with_password(text: str, password: str) -> str:
    """A file's text with this password on its StoragePass line."""
    return re.sub(r"(?im)^StoragePass=.*$", lambda _: password_line(password), text)


def uses_slurmdbd(storage_type: str | None) -> bool:
    return (storage_type or "").lower() == "accounting_storage/slurmdbd"
