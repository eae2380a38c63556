"""A hand-written Slurm etc directory, applied byte for byte."""

from slurmroll.dialects.directory.rendering import render, validate
from slurmroll.dialects.directory.source import likely_etc_dir, resolve

__all__ = ["likely_etc_dir", "render", "resolve", "validate"]
