"""From a request to a plan. Reads the cluster and changes nothing."""

from collections.abc import Iterable
from typing import Any

from slurmroll.errors import PassingFault, Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Attempt, Committed
from slurmroll.planner import guards, jobs
from slurmroll.planner.baseline import Ends, ends_of
from slurmroll.planner.effects import Effects, effects_of, reload_for
from slurmroll.planner.files import masked
from slurmroll.planner.model import Controller, JobHit, NodeChanges, PartitionChanges, Plan
from slurmroll.planner.writes import plan_writes
from slurmroll.revision import Inputs, Mount, Revision
from slurmroll.slurm import conf, hostlist
from slurmroll.slurm.conf import SlurmConf
from slurmroll.updates.request import Request
from slurmroll.updates.status import HistoryEntry, storable, utc_now

MAX_JOBS_LISTED = 1000


def plan_attempt(
    head: HeadNode, update_id: str, run: int, request: Request
) -> tuple[Attempt, Committed]:
    """The attempt and its base. Unreadable input raises `Refused`; other refusals are findings."""
    live = head.journal.live_number()
    if request.expect_revision not in (None, live):
        message = f"revision {live} is live, not {request.expect_revision} as the request expects"
        raise Refused("revision_mismatch", message)
    ends = ends_of(head, request)
    return _Planner(head, request, ends).attempt(update_id, run), ends.base


class _Planner:
    """Gathers the fields of one plan and its attempt."""

    def __init__(self, head: HeadNode, request: Request, ends: Ends) -> None:
        self._head, self._request, self._ends = head, request, ends
        self._slurm = head.cluster.slurm
        self._files = plan_writes(head, ends.base, ends.revision, request.overwrite_edits)
        self._findings = [*ends.revision.findings, *ends.transition.findings, *self._files.findings]
        self._for_plan: dict[str, Any] = {}
        self._for_attempt: dict[str, Any] = {}

    def attempt(self, update_id: str, run: int) -> Attempt:
        ends = self._ends
        controller, version = self._observe_controller()
        reloads = self._files.read_by_slurm or controller is not Controller.CURRENT
        if reloads or ends.transition.replaced_partitions:
            self._plan_slurm(controller, version, reloads)
        mounts = self._new_mounts()
        self._findings += guards.of_mounts(self._head, mounts)
        plan = Plan(
            cluster=self._head.site.cluster,
            base_revision=ends.base.number,
            revision=ends.base.number,
            strategy=ends.transition.strategy,
            changes=tuple(map(masked, ends.transition.changes)),
            files=tuple(self._files.changes),
            mounts=mounts,
            controller=controller,
            **self._for_plan,
        )
        target = self._target(update_id, plan) if self._is_news(plan) else None
        last: dict[str, Any] = {"revision": (target or ends.base).number, "jobs": self._jobs(plan)}
        last["findings"] = tuple(_at_their_origin(self._findings, ends.revision))
        return Attempt(
            update_id=update_id,
            run=run,
            request=self._request,
            plan=plan.model_copy(update=last),
            target=target,
            writes=tuple(self._files.writes),
            static_before=ends.base.revision.static_nodes,
            **self._for_attempt,
        )

    def _observe_controller(self) -> tuple[Controller, tuple[int, int]]:
        service = self._head.cluster.slurmctld.status()
        self._for_attempt["controller_instance"] = service.instance
        if service.state == "running":
            live = self._slurm.live_config()
            return Controller.CURRENT if live.matches_disk else Controller.STALE, live.version
        if service.state == "stopping":
            raise PassingFault("controller_stopping", "slurmctld is being stopped")
        if self._slurm.ping():
            manager = self._head.site.services.slurmctld.manager
            raise Refused(
                "controller_unmanaged",
                f"slurmctld answers, yet {manager} says that it is {service.state}; "
                "see: slurmroll doctor",
            )
        return Controller.DOWN, self._slurm.installed_version()

    def _plan_slurm(self, controller: Controller, version: tuple[int, int], reloads: bool) -> None:
        head, contents = self._head, self._files.contents
        top = str(head.site.slurm.conf)
        try:
            after = conf.load(top, lambda p: contents[p] if p in contents else head.read(p))
        except Refused as error:
            self._findings += error.findings
            return
        try:
            before = conf.load(top, head.read)
        except Refused:
            before = None  # a broken file on disk must not stand in the way of its correction
        effects = self._plan_reload(before, after, controller, version) if reloads else Effects()
        replaced = set(effects.reshaped)
        for name in self._ends.transition.replaced_partitions:
            replaced.update(after.partitions[name].nodes if name in after.partitions else ())
        self._for_plan["nodes"] = NodeChanges(
            added=hostlist.fold(effects.added),
            removed=hostlist.fold(effects.removed),
            reshaped=hostlist.fold(effects.reshaped),
            replaced=hostlist.fold(replaced - effects.added),
        )

    def _plan_reload(
        self,
        before: SlurmConf | None,
        after: SlurmConf,
        controller: Controller,
        version: tuple[int, int],
    ) -> Effects:
        slurm = None if controller is Controller.DOWN else self._slurm
        live_nodes = self._slurm.nodes() if controller is Controller.STALE else None
        effects = effects_of(before, after, live_nodes, slurm.partitions() if slurm else {})
        self._findings += guards.of_settings(effects, after, slurm)
        if slurm:
            self._findings += guards.of_reservations(effects, slurm)
        elif not self._request.kill_jobs:
            self._findings += guards.of_unseen_jobs(effects)
        if not self._ends.transition.baseline_known:
            self._findings += guards.of_unknown_baseline(effects, before)
        reload, reason = reload_for(effects, after, controller, version)
        self._for_plan |= {
            "reload": reload,
            "reload_reason": reason,
            "rehearsal": self._rehearse(),
            "partitions": PartitionChanges(
                added=tuple(sorted(effects.partitions_added)),
                removed=tuple(sorted(effects.partitions_removed)),
            ),
        }
        specs = {**after.nodes, **(before.nodes if before else {})}
        touched = effects.added | effects.removed | effects.reshaped
        states = {name: spec.state for name, spec in (before or after).partitions.items()}
        self._for_attempt |= {
            "changed_settings": tuple(sorted(effects.settings)),
            "cloud_nodes": hostlist.fold(n for n in touched if n in specs and specs[n].is_cloud),
            "file_states": states,
            "restated_partitions": tuple(
                name for name, spec in after.partitions.items() if states.get(name) != spec.state
            ),
        }
        return effects

    def _rehearse(self) -> str:
        if not self._head.site.rehearsal:
            return "off"
        rehearsal = self._head.cluster.rehearse(self._files.contents)
        self._findings += rehearsal.findings
        if has_errors(rehearsal.findings):
            return "failed"
        return "passed" if rehearsal.complete else "partial"

    def _new_mounts(self) -> tuple[Mount, ...]:
        known = {(mount.source, mount.directory) for mount in self._ends.base.revision.mounts}
        new = [m for m in self._ends.revision.mounts if (m.source, m.directory) not in known]
        if new and self._ends.base.inputs is None:
            fstab = self._head.cluster.mounts.persisted()
            new = [mount for mount in new if not guards.is_persisted(mount, fstab)]
        return tuple(new)

    def _jobs(self, plan: Plan) -> tuple[JobHit, ...]:
        if plan.controller is Controller.DOWN or not (plan.nodes.replaced or jobs.Losses.of(plan)):
            return ()
        hits = jobs.jobs_hit(plan, self._request, self._slurm.jobs())
        if blockers := [hit for hit in hits if hit.effect == "blocks"]:
            self._findings.append(jobs.refusal(blockers))
        if len(hits) > MAX_JOBS_LISTED:
            message = f"{len(hits)} jobs are hit, of which {MAX_JOBS_LISTED} are listed"
            self._findings.append(Finding(level="info", code="jobs_not_listed", message=message))
        return tuple(sorted(hits, key=lambda hit: hit.effect == "finishes")[:MAX_JOBS_LISTED])

    def _is_news(self, plan: Plan) -> bool:
        """Whether there is a revision to record."""
        base, inputs = self._ends.base, self._ends.inputs
        return bool(
            not plan.is_empty
            or base.number == 0
            or self._head.journal.leftovers()
            or _side_texts(inputs) != _side_texts(base.inputs)
            or self._files.fingerprints != base.fingerprints
        )

    def _target(self, update_id: str, plan: Plan) -> Committed:
        request = self._request
        return Committed(
            entry=HistoryEntry(
                revision=self._ends.base.number + 1,
                update_id=update_id,
                source=request.source,
                submitter=request.submitter,
                reason=request.reason,
                committed_at=utc_now(),
                changes=plan.changes,
            ),
            inputs=self._ends.inputs,
            revision=self._ends.revision,
            fingerprints=self._files.fingerprints,
        )


def _side_texts(inputs: Inputs | None) -> list[str | None]:
    """These carry over to later updates, so a change is recorded even if it has no effect yet."""
    sides = (inputs.instance_types, inputs.storage_data) if inputs else ()
    return [side.text if side else None for side in sides]


def _at_their_origin(findings: Iterable[Finding], revision: Revision) -> Iterable[Finding]:
    """Findings about generated lines, moved to the user's lines behind them."""
    for finding in findings:
        key = (finding.path or "").lower()
        on_line = [o for o in revision.origins if (o.path, o.line) == (finding.file, finding.line)]
        candidates = on_line if finding.line else revision.origins
        by_key = [origin for origin in candidates if key and (origin.key or "").lower() == key]
        origins = by_key or sorted(on_line, key=lambda origin: origin.key is not None)
        place = dict(origins[0].location) if origins else {}
        yield finding.model_copy(update=place | {"message": storable(masked(finding.message))})
