"""Throw-away clusters with real Slurm, for `demo --real`, tests and benchmarks."""

from slurmroll_apps.lab.database import LabDatabase
from slurmroll_apps.lab.hosts import LabHost, LabOfHosts
from slurmroll_apps.lab.lab import Lab
from slurmroll_apps.lab.machine import LabProcess
from slurmroll_apps.lab.requirements import why_no_lab

__all__ = ["Lab", "LabDatabase", "LabHost", "LabOfHosts", "LabProcess", "why_no_lab"]
