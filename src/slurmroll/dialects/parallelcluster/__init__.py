"""AWS ParallelCluster's configuration, in the user's form or the head node's."""

from slurmroll.dialects.parallelcluster.head_node_files import (
    adopt,
    head_node_submission,
    recipe_has_run,
)
from slurmroll.dialects.parallelcluster.rendering import render, validate
from slurmroll.dialects.parallelcluster.resolving import resolve
from slurmroll.dialects.parallelcluster.transitions import transition
from slurmroll.dialects.parallelcluster.verdicts import diff

__all__ = [
    "adopt",
    "diff",
    "head_node_submission",
    "recipe_has_run",
    "render",
    "resolve",
    "transition",
    "validate",
]
