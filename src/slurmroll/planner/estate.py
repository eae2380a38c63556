"""Looking at hosts, and comparing them with a revision: for plans, drift and catching up."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from slurmroll.cluster.hosts import Seen, Unseen
from slurmroll.cluster.interface import NodeState, content_of
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import HostWork, Lag, Write
from slurmroll.planner import behind, files, roots
from slurmroll.planner.host_work import Context, Debts, Judged, judge, look_for, signature
from slurmroll.planner.model import FileChange
from slurmroll.planner.shares import NOTHING, Share, opened, shares_of
from slurmroll.revision import Hosts, ManagedDirectory, ManagedFile, Reach, Revision
from slurmroll.sealing.opening import Secrets
from slurmroll.slurm import hostlist


@dataclass
class Survey:
    """The result of one look at each of some hosts."""

    judged: list[tuple[Judged, list[str]]] = field(default_factory=list)
    unseen: dict[str, Unseen] = field(default_factory=dict)
    found: dict[ManagedFile, list[str]] = field(default_factory=dict)  # as the hosts have them

    @property
    def work(self) -> list[HostWork]:
        return [
            judged.work.model_copy(update={"hosts": hostlist.fold(names)})
            for judged, names in self.judged
            if judged.work.writes or judged.work.entries or judged.work.moves
        ]


class Estate:
    """The hosts of an opened revision, and what each is to have."""

    def __init__(self, head: HeadNode, revision: Revision, opener: Secrets) -> None:
        assert revision.hosts is not None
        self.head, self.revision, self.opener = head, revision, opener
        self.roster: Hosts = revision.hosts
        self.shares = shares_of(head.site, revision)
        self.lags = behind.lags(head.journal)
        items: list[ManagedFile | ManagedDirectory] = [*revision.directories, *revision.files]
        self._items = {item.path: item for item in items}
        self.shares_at = cache(self._shares_at)

    def debts_of_lag(self, name: str, lag: Lag) -> Debts:
        """It has missed every reload since, and may have missed a restart after its files."""
        return Debts(
            earlier=self.shares_at(lag.revision).get(name, NOTHING),
            restart=frozenset(("slurmd", "slurmctld", *(("munge", "slurmdbd") * lag.touched))),
            first=frozenset(lag.starts),
            strays=frozenset(lag.strays),
            judges_edits=not lag.touched,
        )

    def look(
        self,
        debts: Mapping[str, Debts],
        reloaded: Mapping[str, str | None],
        roster: Hosts | None = None,
    ) -> Survey:
        revision, survey = self.revision, Survey()
        # Where the directory is shared, a host's old copy is now the head node's file.
        shared = revision.distribution == "shared"
        kept = {file.path for file in revision.files if shared}
        context = Context(reloaded, kept | {str(self.head.site.munge.key_file)})
        cases = {name: (self.shares.get(name, NOTHING), debts[name]) for name in debts}
        looks = {case: look_for(*case) for case in set(cases.values())}
        known = {file.content for share, owed in looks for file in share.files + owed.earlier.files}
        visits = {name: looks[case] for name, case in cases.items()}
        alike: dict[object, list[str]] = {}
        for name, seen in self.head.cluster.hosts.visit(
            roster or self.roster, visits, known
        ).items():
            if isinstance(seen, Unseen):
                survey.unseen[name] = seen
            elif (kind := (cases[name], signature(seen))) in alike:
                alike[kind].append(name)
            else:
                alike[kind] = names = [name]
                survey.judged.append((judge(*cases[name], seen, context), names))
                survey.found |= dict.fromkeys(_as_found(cases[name][0], seen, name), names)
        return survey

    def file_changes(
        self, survey: Survey, *, backwards: bool = False
    ) -> Iterator[tuple[FileChange, list[str]]]:
        """`backwards`: from the revision to what the hosts have."""
        for judged, names in survey.judged:
            for write in judged.work.writes:
                if backwards:
                    write = Write(path=write.path, before=write.after, after=write.before)
                item, diff = self._items.get(write.path), ""
                if isinstance(item, ManagedFile) and roots.is_allowed(self.head.site, item):
                    old, new = content_of(write.before), content_of(write.after)
                    diff = files.shown_diff(item, old, new, self.opener.hide)
                edited = write.path in judged.edited
                change = FileChange(
                    path=write.path, action=write.action, diff=diff, hand_edited=edited
                )
                yield change, names
            for entry in judged.work.entries:
                sides = [str(side) for side in (entry.before, entry.after) if side]
                change = FileChange(
                    path=entry.path,
                    action="update" if entry.before else "delete" if backwards else "create",
                    diff=" to ".join(sides[::-1] if backwards else sides),
                )
                yield change, names

    def objections(self, survey: Survey, *, overwrite_edits: bool) -> list[Finding]:
        outside: dict[str, None] = {}
        edited: defaultdict[str, list[str]] = defaultdict(list)
        missing: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
        for judged, names in survey.judged:
            paths = [w.path for w in judged.work.writes] + [e.path for e in judged.work.entries]
            outside |= dict.fromkeys(self.outside_roots(paths))
            for path in () if overwrite_edits else judged.edited:
                edited[path] += names
            for case in judged.missing.items():
                missing[case] += names
        return [
            *map(roots.refusal, outside),
            *(
                Finding(
                    code="hand_edit",
                    file=path,
                    message=f"was edited by hand on {hostlist.fold(names)}; move that change into "
                    "the configuration, or pass --overwrite-edits",
                )
                for path, names in edited.items()
            ),
            *(
                Finding(
                    level="error" if is_needed else "warning",
                    code="service_missing",
                    message=f"{hostlist.fold(names)} has no service {daemon}: install its package, "
                    "or name it under services in the site file",
                )
                for (daemon, is_needed), names in missing.items()
            ),
        ]

    def outside_roots(self, paths: Iterable[str]) -> list[str]:
        items = (self._items[path] for path in paths if path in self._items)
        return [item.path for item in items if not roots.is_allowed(self.head.site, item)]

    def _shares_at(self, number: int) -> dict[str, Share]:
        """Nothing is known of files that were only adopted, or whose revision is gone."""
        if not (stored := self.head.journal.revision(number) if number else None):
            return {}
        try:
            revision = opened(self.head, stored.revision, self.opener)
        except Refused:
            return {}
        # The head node's key may have been replaced by hand since.
        kept = tuple(
            file
            for file in revision.files
            if "munge" not in file.read_by
            or files.fingerprint(file, file.content) == stored.fingerprints.get(file.path)
        )
        return shares_of(self.head.site, revision.model_copy(update={"files": kept}))


def merged(changes: Iterable[tuple[FileChange, Collection[str]]]) -> tuple[FileChange, ...]:
    """Each change once, with all the hosts that have it."""
    hosts: defaultdict[FileChange, list[str]] = defaultdict(list)
    for change, names in changes:
        hosts[change] += names
    return tuple(c.model_copy(update={"hosts": hostlist.fold(names)}) for c, names in hosts.items())


def grouped(names: Iterable[str], by: Callable[[str], str]) -> dict[str, str]:
    """A text by the host list of those that it is true of."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        alike[by(name)].append(name)
    return {hostlist.fold(hosts): text for text, hosts in alike.items()}


def responds(node: NodeState | None) -> bool:
    return node is not None and node.flags.isdisjoint(
        ("not_responding", "unknown", "invalid_reg", "future")
    )


def _as_found(share: Share, seen: Seen, host: str) -> Iterable[ManagedFile]:
    for file in share.files:
        state = seen.files[file.path]
        if state and file.reach is Reach.LISTED and not file.owned_keys:
            yield file.model_copy(update={"host": host, "content": state.content})
