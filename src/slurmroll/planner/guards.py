"""Changes that Slurm would accept and that would still leave the cluster worse."""

from collections.abc import Iterator

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import Slurm
from slurmroll.dialects.plain.names import PLACEHOLDER_NODE
from slurmroll.findings import Finding
from slurmroll.planner.effects import NEED_SLURMD_RESTART, NEVER_CHANGED, Effects
from slurmroll.slurm import hostlist
from slurmroll.slurm.conf import SlurmConf

FENCE_PREFIX = "slurmroll-"


def of_settings(
    effects: Effects, after: SlurmConf, slurm: Slurm | None, managed: str
) -> Iterator[Finding]:
    """`slurm` is None while the controller is down. We can restart the slurmds of `managed`."""
    for key in sorted(effects.settings & NEVER_CHANGED):
        message = "cannot be changed on a live cluster without losing its jobs or its state"
        yield _about(key, after, "unsupported_change", message)
    if (keys := effects.settings & NEED_SLURMD_RESTART) and slurm:
        up = {
            name
            for name, node in slurm.nodes().items()
            if not (states.is_off(node) or "future" in node.flags)
        }
        up -= {
            *hostlist.expand(managed),
            *([PLACEHOLDER_NODE, *effects.removed] if managed else []),
        }
        for key in sorted(keys) if up else ():
            message = f"needs every slurmd to restart: first power down {hostlist.fold(up)}"
            yield _about(key, after, "needs_slurmd_restart", message)


def of_reservations(effects: Effects, slurm: Slurm) -> Iterator[Finding]:
    if not (effects.removed or effects.partitions_removed):
        return
    for name, reservation in slurm.reservations().items():
        lost = hostlist.fold(effects.removed.intersection(hostlist.expand(reservation.nodes)))
        if reservation.partition in effects.partitions_removed:
            lost = f"the partition {reservation.partition}"
        if lost and not name.startswith(FENCE_PREFIX):
            yield Finding(
                code="reservation_would_be_lost",
                message=f"the reservation {name} holds {lost}, and would not survive the removal; "
                "change or delete it first",
            )


def of_unknown_baseline(effects: Effects, before: SlurmConf | None) -> Iterator[Finding]:
    changed = effects.added | effects.removed | effects.reshaped
    if changed and (before is None or before.nodes):
        yield Finding(
            code="baseline_unknown",
            message=f"this would change the nodes {hostlist.fold(changed)}, and nothing says how "
            "the present ones were configured; submit the present configuration first, or pass "
            "--change-set",
        )


def of_unseen_jobs(effects: Effects, *, empties_nodes: bool) -> Iterator[Finding]:
    if effects.removed or effects.reshaped or effects.partitions_removed or empties_nodes:
        yield Finding(
            code="controller_down",
            message="slurmctld is down, so the jobs that this would kill cannot be seen; start it, "
            "or retry the update that left it down, or pass --kill-jobs",
        )


def _about(key: str, conf: SlurmConf, code: str, message: str) -> Finding:
    name = conf.spelling(key)
    lines = [line for line in conf.lines if any(k.lower() == key for k, _ in line.pairs)]
    file, number = (lines[-1].path, lines[-1].number) if lines else (None, None)
    return Finding(code=code, message=f"{name} {message}", file=file, line=number, path=name)
