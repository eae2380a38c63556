"""One head node: its site file, its cluster, its journal and its lock."""

from dataclasses import dataclass

from slurmroll.cluster.interface import Cluster, Service, content_of
from slurmroll.errors import Fault
from slurmroll.journal.journal import Journal
from slurmroll.journal.lock import Lock, held_descriptors
from slurmroll.planner import behind
from slurmroll.site.model import Site
from slurmroll.updates.status import Facts, utc_now


@dataclass(frozen=True)
class HeadNode:
    site: Site
    cluster: Cluster
    journal: Journal
    lock: Lock

    @classmethod
    def open(cls, site: Site, cluster: Cluster | None = None) -> "HeadNode":
        cluster = cluster or _cluster_of(site)
        return cls(site, cluster, Journal(site.state_dir), Lock(site.state_dir / "step.lock"))

    def read(self, path: str) -> str | None:
        return content_of(self.cluster.files.read(path))

    def facts(self, *, controller_answers: bool = False) -> Facts:
        """`controller_answers` saves the ping where the caller has just heard from it."""
        observed_at, manager = utc_now(), self.cluster.clustermgtd
        return Facts(
            revision=self.journal.live_number(),
            slurmctld="up" if controller_answers or self.cluster.slurm.ping() else "down",
            clustermgtd=_state_of(manager) if manager else None,
            uncommitted_files=bool(self.journal.leftovers()),
            behind=behind.reasons(behind.stored(self.journal)),
            observed_at=observed_at,
        )


def _state_of(service: Service) -> str:
    try:
        return service.status().state
    except Fault:
        return "unknown"


def _cluster_of(site: Site) -> Cluster:
    if site.simulator:
        from slurmroll.simulator import SimulatedCluster

        return SimulatedCluster.shared(site)
    from slurmroll.cluster.real import RealCluster

    return RealCluster(site, inherited_fds=held_descriptors)
