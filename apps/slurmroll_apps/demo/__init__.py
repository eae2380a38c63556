"""The whole system on one machine, on a simulated cluster or on real Slurm."""

from slurmroll_apps.demo.run import run_demo

__all__ = ["run_demo"]
