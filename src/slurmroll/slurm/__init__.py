"""Slurm's own languages: host lists and configuration files."""
