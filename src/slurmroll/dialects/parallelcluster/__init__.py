"""AWS ParallelCluster's configuration, in the user's form or the head node's."""

from slurmroll.dialects.parallelcluster.rendering import render, validate
from slurmroll.dialects.parallelcluster.transitions import transition
from slurmroll.dialects.parallelcluster.verdicts import diff

__all__ = ["diff", "render", "transition", "validate"]
