"""What each host is to have of a revision. Hosts that are alike share one object."""

import base64
import binascii
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from slurmroll.errors import Refused
from slurmroll.head_node import HeadNode
from slurmroll.revision import Daemon, ManagedDirectory, ManagedFile, Reach, Revision
from slurmroll.sealing.opening import Secrets
from slurmroll.site.model import Site
from slurmroll.slurm import hostlist

MUNGE_KEY_BYTES = range(32, 1025)

Item = ManagedFile | ManagedDirectory | Daemon


@dataclass(frozen=True, eq=False)
class Share:
    """No item names a host."""

    files: tuple[ManagedFile, ...] = ()
    # Whose owner and mode are ours, and whose content is not, or is another step's.
    entries: tuple[ManagedFile | ManagedDirectory, ...] = ()
    daemons: tuple[Daemon, ...] = ()

    @property
    def demands(self) -> frozenset[Item]:
        """What only a visit can make true."""
        stated = (d for d in self.daemons if (d.enabled, d.started) != (None, None))
        return frozenset((*self.files, *self.entries, *stated))


NOTHING = Share()


def opened(head: HeadNode, revision: Revision, opener: Secrets) -> Revision:
    """With its secrets in place, and its munge key among the files. Never for Redis or a log."""
    if revision.hosts is None:
        return revision
    revision = opener.revision(revision)
    if (key := revision.munge_key) is None:
        return revision
    path = str(head.site.munge.key_file)
    content = None if key.secret else head.read(path)
    file = ManagedFile(
        host=key.host,
        reach=Reach.LISTED,
        path=path,
        content=content or new_munge_key(key.secret, "the munge key"),
        syntax="opaque",
        verbatim=True,
        owner=key.owner,
        group=key.group,
        mode=key.mode,
        # A munged that is left as it is found may run as another user.
        enforced=any(d.name == "munge" and d.started is not None for d in revision.daemons),
        read_by=("munge",),
    )
    return revision.model_copy(update={"files": (*revision.files, file)})


def new_munge_key(encoded: str | None, name: str) -> str:
    """From its base64, or else at random."""
    try:
        key = (
            secrets.token_bytes(128)
            if encoded is None
            else base64.b64decode("".join(encoded.split()), validate=True)
        )
    except (binascii.Error, ValueError):
        raise Refused("bad_munge_key", f"{name} is not base64") from None
    if len(key) not in MUNGE_KEY_BYTES:
        message = f"{name} decodes to {len(key)} bytes, and a key has 32 to 1024"
        raise Refused("bad_munge_key", message)
    return key.decode(errors="surrogateescape")


def keeps_controller_stopped(revision: Revision) -> bool:
    return revision.hosts is not None and any(
        revision.hosts.head in hostlist.expand(daemon.host)
        for daemon in revision.daemons
        if daemon.name == "slurmctld" and daemon.started is False
    )


def head_part(site: Site, revision: Revision) -> Revision:
    """With only the files that generate-configs installs: Slurm's own, on the head node."""
    if revision.hosts is None:
        return revision
    files = tuple(file for file in revision.files if _is_installed(site, revision, file))
    return revision.model_copy(update={"files": files})


def shares_of(site: Site, revision: Revision) -> dict[str, Share]:
    """`revision` is opened."""
    if (roster := revision.hosts) is None:
        return {}
    by_list: defaultdict[str, list[Item]] = defaultdict(list)
    for item in _spread(revision):
        by_list[item.host].append(item.model_copy(update={"host": ""}))
    lists: dict[str, tuple[str, ...]] = dict.fromkeys(hostlist.expand(roster.everyone), ())
    for names in by_list:
        for name in set(hostlist.expand(names)):
            lists[name] = (*lists.get(name, ()), names)

    def items_of(among: tuple[str, ...]) -> list[Item]:
        return [item for names in among for item in by_list[names]]

    alike = {among: _share(items_of(among)) for among in set(lists.values())}
    installed = {file.path: file for file in head_part(site, revision).files}
    own = _share(
        [
            item
            for item in items_of(lists.get(roster.head, ()))
            if not (isinstance(item, ManagedFile) and item.path in installed)
        ]
    )
    enforced = tuple(file for file in installed.values() if file.enforced)
    own = Share(own.files, (*own.entries, *enforced), own.daemons)
    return {name: alike[among] for name, among in lists.items()} | {roster.head: own}


def _is_installed(site: Site, revision: Revision, file: ManagedFile) -> bool:
    assert revision.hosts is not None
    if file.create_only or "munge" in file.read_by:
        return False
    if file.reach is not Reach.LISTED:
        return True
    is_slurms = Path(file.path).is_relative_to(site.slurm.etc_dir)
    return is_slurms and revision.hosts.head in hostlist.expand(file.host)


def _spread(revision: Revision) -> Iterator[Item]:
    """Each item with the hosts that hold a copy of their own."""
    assert revision.hosts is not None
    roster = revision.hosts
    # Only slurmd and the clients fetch their files.
    servers = ",".join(filter(None, [*roster.controllers, roster.database]))
    holders = {"shared": roster.head, "configless": servers}.get(revision.distribution)
    yield from revision.directories
    for file in revision.files:
        host = {Reach.HEAD: roster.head, Reach.DISTRIBUTED: holders}.get(file.reach)
        yield file.model_copy(update={"host": host or file.host})
    yield from revision.daemons


def _share(items: list[Item]) -> Share:
    files = [item for item in items if isinstance(item, ManagedFile)]
    directories = [item for item in items if isinstance(item, ManagedDirectory)]
    return Share(
        files=tuple(file for file in files if not file.create_only),
        entries=(
            *sorted(directories, key=lambda directory: directory.path),
            *(file for file in files if file.create_only),
        ),
        daemons=tuple({item.name: item for item in items if isinstance(item, Daemon)}.values()),
    )
