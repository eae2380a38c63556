"""An inventory for the OpenHPC Ansible role, as `slurmroll.ansible` has evaluated it."""

from slurmroll.dialects.openhpc.rendering import render, validate

__all__ = ["render", "validate"]
