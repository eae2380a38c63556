"""slurmdbd, its database, and what is registered there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING

from slurmroll.cluster.accounting import SLURMDBD_PORT, Entry, uses_slurmdbd, wanted_entries
from slurmroll.cluster.files import LocalFiles
from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.simulator.configuration import read_disk
from slurmroll.simulator.daemon import Daemon
from slurmroll.site.model import Site
from slurmroll.slurm import conf

if TYPE_CHECKING:
    from slurmroll.simulator.world import World

Settings = Mapping[str, str]


class DatabaseServer:
    """One answers at every address. Only digests are kept, since the world is saved to a file."""

    def __init__(self) -> None:
        self.reachable = True
        self._digests: dict[str, bytes] = {}

    def set_password(self, user: str, password: str) -> None:
        self._digests[user] = _digest(password)

    def admits(self, user: str, digest: bytes) -> bool:
        return self.reachable and self._digests.get(user) == digest

    def check_login(self, user: str, password: str) -> None:
        if not self.reachable:
            raise PassingFault("database_unreachable", "the database does not answer")
        if not self.admits(user, _digest(password)):
            raise Fault("database_login_refused", f"the database refuses {user} or its password")


class Slurmdbd(Daemon):
    def __init__(self, world: World, site: Site) -> None:
        super().__init__()
        self._world = world
        self._conf_path = str(site.slurm.etc_dir / "slurmdbd.conf")
        self._under_systemd = (
            site.services.slurmdbd or site.services.slurmctld
        ).manager == "systemd"
        self._has_unit = self.enabled = False
        self._login = ("", b"")
        self._listens_from = 0.0
        self.database = ""

    @property
    def answers(self) -> bool:
        """It logs in afresh for each client, and with a wrong password keeps trying."""
        listens = self.state == "running" and self._listens_from <= self._world.timeline.now
        return listens and self._world.database.admits(*self._login)

    def set_enabled(self, enabled: bool) -> None:
        super().set_enabled(enabled)
        self._has_unit |= enabled

    def start(self) -> None:
        if self._under_systemd and not self._has_unit:
            raise Fault("service_missing", "systemd has no unit slurmdbd")
        super().start()

    def start_at_once(self) -> None:
        self.set_enabled(True)
        self.start()
        self._listens_from = 0

    def _began(self) -> None:
        file = LocalFiles().read(self._conf_path)
        try:
            settings = conf.load(self._conf_path, read_disk).settings
        except Refused as error:
            self.die(f"fatal: {error.message}")
            return
        if file and file.mode != 0o600:
            self.die(f"fatal: {self._conf_path} should be 600")
        elif "dbdhost" not in settings:
            self.die("fatal: slurmdbd.conf lacks DbdHost parameter")
        self._login = settings.get("storageuser", ""), _digest(settings.get("storagepass", ""))
        self.database = "/".join(settings.get(f"storage{k}", "") for k in ("host", "port", "loc"))
        self._listens_from = self._world.timeline.now + self._world.delays.slurmdbd_start

    def _ended(self, cleanly: bool) -> None:
        self.database = ""


class Accounting:
    """Whichever slurmdbd slurm.conf leads to: an external one, or else the head node's."""

    def __init__(self, world: World, site: Site) -> None:
        self._world = world
        self._site = site
        self.external: dict[tuple[str, int], bool] = {}  # whether each is up
        self._entries: defaultdict[str, set[Entry]] = defaultdict(set)
        self._controller_has_state = False

    def check_reachable(self, host: str, port: int) -> None:
        if not self.external.get((host, port)):
            raise PassingFault("slurmdbd_unreachable", f"cannot reach slurmdbd at {host}:{port}")

    def answers(self) -> bool:
        return self._entries_behind(self._settings_on_disk()) is not None

    def unregistered(self) -> list[Entry]:
        settings = self._settings_on_disk()
        known = self._entries_behind(settings)
        if known is None:
            raise PassingFault("slurmdbd_unreachable", "slurmdbd does not answer")
        names = settings["clustername"], settings.get("slurmuser", "root")
        return [e for e in wanted_entries(self._site, LocalFiles(), *names) if e not in known]

    def register(self) -> None:
        missing = self.unregistered()
        self._add(self._settings_on_disk(), *missing)

    def lets_controller_start(self, settings: Settings) -> bool:
        """A controller registers its cluster, and afterwards can start from its saved state."""
        if not uses_slurmdbd(settings.get("accountingstoragetype")):
            return True
        self._controller_has_state |= self._add(settings, Entry("cluster", settings["clustername"]))
        return self._controller_has_state

    def assume_controller_has_state(self, settings: Settings) -> None:
        self._controller_has_state = uses_slurmdbd(settings.get("accountingstoragetype"))

    def _add(self, settings: Settings, *entries: Entry) -> bool:
        known = self._entries_behind(settings)
        if known is not None:
            known.update(entries)
        return known is not None

    def _entries_behind(self, settings: Settings) -> set[Entry] | None:
        """None if nothing answers."""
        world = self._world
        if not uses_slurmdbd(settings.get("accountingstoragetype")):
            return None
        if world.munge.state != "running":
            return None
        host = settings.get("accountingstoragehost", "localhost")
        place = host, int(settings.get("accountingstorageport", SLURMDBD_PORT))
        if place in self.external:
            return self._entries[str(place)] if self.external[place] else None
        return self._entries[world.slurmdbd.database] if world.slurmdbd.answers else None

    def _settings_on_disk(self) -> Settings:
        try:
            return self._world.controller.load().settings
        except Refused:
            return {}


def _digest(password: str) -> bytes:
    return sha256(password.encode(errors="surrogateescape")).digest()
