"""The database password and the munge key. They are fetched here, and go no further than the
journal and the files that need them."""

from dataclasses import dataclass, field, replace

from slurmroll import aws
from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import FileState
from slurmroll.errors import Fault, Refused
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Write
from slurmroll.planner import files
from slurmroll.planner.shares import new_munge_key
from slurmroll.revision import Database, Revision
from slurmroll.slurm import hostlist
from slurmroll.updates.request import Request


@dataclass(frozen=True)
class Password:
    value: str | None = field(repr=False)  # None: the one on disk stays
    findings: tuple[Finding, ...] = ()


def database_password(
    head: HeadNode, base: Revision, database: Database, request: Request
) -> Password:
    in_place = database == base.database and files.has_password(head.read(database.password_file))
    if in_place and request.rollback_to is not None:
        return Password(None)  # a way back must not hang on a secret that is being rotated
    try:
        return Password(aws.secret(head.site, database.password_secret))
    except Fault as fault:
        # An outage of Secrets Manager must not block an update that has nothing to do with it.
        if not in_place:
            raise
        message = f"the database password on disk stays, unchecked: {fault}"
        return Password(None, (Finding(level="warning", code="password_kept", message=message),))


def munge_key_writes(
    head: HeadNode, base: Revision, target: Revision, request: Request
) -> list[Write]:
    """Only for another secret: a running node keeps the key that it booted with."""
    strays = any(attempt.plan.changes_munge_key for attempt in head.journal.leftovers())
    if target.munge_key_secret == base.munge_key_secret and not strays:
        return []
    read, shared = head.cluster.files.read, head.site.parallelcluster.shared_dir
    key_file, own_key = str(head.site.munge.key_file), str(head.site.state_dir / "munge.key")
    if (present := read(key_file)) is None:
        message = f"{key_file} does not exist: set munge.key_file in the site file"
        raise Refused("no_munge_key", message)
    if target.munge_key_secret is None and request.rollback_to is not None:
        content = (read(own_key) or present).content
    else:
        secret = target.munge_key_secret
        content = new_munge_key(secret and aws.secret(head.site, secret), f"the secret {secret}")
    if content == present.content:
        return []
    # Compute and login nodes copy theirs from these as they boot.
    copy, login_copy = (f"{shared}{suffix}/.munge/.munge.key" for suffix in ("", "_login_nodes"))
    contents = dict.fromkeys([key_file, copy, *([login_copy] if read(login_copy) else [])], content)
    if base.munge_key_secret is None and not strays:
        contents = {own_key: present.content} | contents  # no secret holds it, for a rollback
    return [
        Write(path=path, before=before, after=_private(before or present, text), is_munge_key=True)
        for path, text in contents.items()
        if (before := read(path)) is None or before.content != text
    ]


def objections_to_munge_key(head: HeadNode) -> list[Finding]:
    up = [name for name, node in head.cluster.slurm.nodes().items() if not states.is_off(node)]
    message = f"a new munge key would cut off {hostlist.fold(up)}: first stop the compute fleet"
    return [Finding(code="nodes_hold_munge_key", message=message)] if up else []


def _private(like: FileState, content: str) -> FileState:
    return replace(like, content=content, mode=like.mode & 0o600)
