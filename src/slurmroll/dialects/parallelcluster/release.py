"""What differs from one ParallelCluster release to another."""

from typing import NamedTuple, Self

from slurmroll.site.model import ParallelClusterSettings, Site


class Release(NamedTuple):
    major: int
    minor: int

    @classmethod
    def of(cls, site: Site | None) -> Self:
        settings = site.parallelcluster if site else ParallelClusterSettings()
        major, minor, *_ = settings.version.split(".")
        return cls(int(major), int(minor))

    @property
    def bootstrap_timeout(self) -> int:
        return 2100 if self >= (3, 13) else 1800

    @property
    def has_scaling_strategy(self) -> bool:
        return self >= (3, 8)

    @property
    def allows_communication_parameters(self) -> bool:
        return self >= (3, 9)

    @property
    def allows_node_features(self) -> bool:
        return self >= (3, 15)

    @property
    def updates_chef_attributes(self) -> bool:
        return self >= (3, 15)

    @property
    def updates_tags(self) -> bool:
        return self >= (3, 16)
