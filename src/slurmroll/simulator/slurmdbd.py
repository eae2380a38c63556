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

_CLUSTER_IDS_SINCE = (24, 11)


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
        self.enabled = False
        # A distribution's package brings the unit. On ParallelCluster, enabling it makes one.
        self._has_unit = site.distribution is not None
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
        # Who gave out the cluster id that the controller has saved. None: it has saved none.
        self._id_from: str | None = "the controller"

    def check_reachable(self, host: str, port: int) -> None:
        if not self.external.get((host, port)):
            raise PassingFault("slurmdbd_unreachable", f"cannot reach slurmdbd at {host}:{port}")

    def answers(self) -> bool:
        return self._database_behind(self._settings_on_disk()) is not None

    def unregistered(self) -> list[Entry]:
        settings, known = self._settings_on_disk(), self._known()
        names = settings["clustername"], settings.get("slurmuser", "root")
        return [e for e in wanted_entries(self._site, LocalFiles(), *names) if e not in known]

    def register(self) -> None:
        self._known().update(self.unregistered())
        self.forget_cluster_id()

    def forget_cluster_id(self) -> None:
        self._id_from = None

    def admit_controller(self, settings: Settings) -> str | None:
        """Why it cannot start, if so. Otherwise it has registered, and has state to start from."""
        if not uses_slurmdbd(settings.get("accountingstoragetype")):
            return None
        database = self._database_behind(settings)
        if database is None:
            return None if self._controller_has_state else "slurmdbd must be up at the first start"
        self._entries[database].add(Entry("cluster", settings["clustername"]))
        if self._world.version >= _CLUSTER_IDS_SINCE and self._id_from not in (None, database):
            return "CLUSTER ID MISMATCH."
        self._controller_has_state, self._id_from = True, database
        return None

    def assume_controller_has_state(self, settings: Settings) -> None:
        self._controller_has_state = uses_slurmdbd(settings.get("accountingstoragetype"))

    def _known(self) -> set[Entry]:
        database = self._database_behind(self._settings_on_disk())
        if database is None:
            raise PassingFault("slurmdbd_unreachable", "slurmdbd does not answer")
        return self._entries[database]

    def _database_behind(self, settings: Settings) -> str | None:
        """None if nothing answers."""
        world = self._world
        if not uses_slurmdbd(settings.get("accountingstoragetype")):
            return None
        if world.munge.state != "running":
            return None
        host = settings.get("accountingstoragehost", "localhost")
        place = host, int(settings.get("accountingstorageport", SLURMDBD_PORT))
        if place in self.external:
            return str(place) if self.external[place] else None
        return world.slurmdbd.database if world.slurmdbd.answers else None

    def _settings_on_disk(self) -> Settings:
        try:
            return self._world.controller.load().settings
        except Refused:
            return {}


def _digest(password: str) -> bytes:
    return sha256(password.encode(errors="surrogateescape")).digest()
