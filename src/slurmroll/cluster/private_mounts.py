"""Mounting where nobody else can see it."""

from collections.abc import Sequence

# The mount, and any daemon of its helper's, end with these namespaces.
_UNSHARE = ("unshare", "--mount", "--propagation=private", "--pid", "--fork", "--kill-child")


def privately(script: str, *arguments: str) -> Sequence[str]:
    """The command for a fixed shell script, which may mount on /mnt and stops at a failure."""
    return [*_UNSHARE, "sh", "-ec", script, "sh", *arguments]
