"""A Slurm cluster in software, with the traps of a real one. docs/simulator.md describes it."""

from slurmroll.simulator.cluster import SimulatedCluster
from slurmroll.simulator.head_node import create_head_node, site_in

__all__ = ["SimulatedCluster", "create_head_node", "site_in"]
