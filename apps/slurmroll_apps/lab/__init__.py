"""A throw-away head node with real Slurm, for `demo --real`, tests and benchmarks."""

from slurmroll_apps.lab.database import LabDatabase
from slurmroll_apps.lab.lab import Lab
from slurmroll_apps.lab.machine import LabProcess
from slurmroll_apps.lab.requirements import why_no_lab

__all__ = ["Lab", "LabDatabase", "LabProcess", "why_no_lab"]
