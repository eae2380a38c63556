"""What a node's flags mean to an update."""

import re

from slurmroll.cluster.interface import NodeCommand, NodeState

REASON_PREFIX = "slurmroll: "
MARKS = (NodeCommand.DRAIN, NodeCommand.POWER_DOWN_ASAP, NodeCommand.POWER_DOWN_FORCE)
_SLURMS_OWN = ("Not responding", "Node unexpectedly rebooted", "ResumeTimeout reached")
_REJECTION = re.compile(r"Low (RealMemory|CPUs|TmpDisk|socket)|gres/|CoreSpec|invalid GRES")


def is_off(node: NodeState | None) -> bool:
    """Its machine is gone or going. Slurm 22.05 can hide such a node altogether."""
    if node is None:
        return True
    if is_being_replaced(node):
        return not node.has_address  # every launch so far has failed
    return not (node.flags.isdisjoint(("powered_down", "powering_down")) or is_booting(node))


def has_jobs(node: NodeState) -> bool:
    return not node.flags.isdisjoint(("allocated", "mixed", "completing"))


def is_out_of_service(node: NodeState) -> bool:
    return not node.flags.isdisjoint(("drain", "down", "fail"))


def is_marked_by_us(node: NodeState) -> bool:
    return is_out_of_service(node) and node.reason.startswith(REASON_PREFIX)


def is_held_by_another(node: NodeState) -> bool:
    return is_out_of_service(node) and not is_marked_by_us(node)


def is_not_ours_to_touch(node: NodeState) -> bool:
    return is_held_by_another(node) and not (is_off(node) or is_being_replaced(node))


def has_failed(node: NodeState) -> bool:
    """Slurm itself has set it DOWN, since it went silent or never came up."""
    return (
        "down" in node.flags and "drain" not in node.flags and node.reason.startswith(_SLURMS_OWN)
    )


def is_held_by_a_person(node: NodeState) -> bool:
    """Or by a program of theirs, such as a health check."""
    return is_held_by_another(node) and not (has_failed(node) or is_being_replaced(node))


def is_laid_up(node: NodeState | None) -> bool:
    """Drained or down, and empty."""
    return node is not None and is_out_of_service(node) and not has_jobs(node)


def is_rejected(node: NodeState | None) -> bool:
    """Its last registration fell short of its definition."""
    return node is not None and "invalid_reg" in node.flags


def is_drained_as_rejected(node: NodeState) -> bool:
    """Slurm keeps that drain even after a good registration."""
    return "drain" in node.flags and bool(_REJECTION.match(node.reason))


def answers(node: NodeState) -> bool:
    return node.flags.isdisjoint(("not_responding", "down"))


def is_rebooting(node: NodeState) -> bool:
    return not node.flags.isdisjoint(("reboot_requested", "reboot_issued"))


def is_being_replaced(node: NodeState) -> bool:
    # clustermgtd keeps a static node DOWN, with this reason, until its new instance joins.
    return "down" in node.flags and "being replaced" in node.reason


def is_booting(node: NodeState) -> bool:
    return "powering_up" in node.flags or (is_being_replaced(node) and node.has_address)
