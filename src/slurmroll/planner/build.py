"""From a request to a plan. Reads the cluster and changes nothing."""

from typing import Literal

from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Attempt, Committed, Provisioning
from slurmroll.planner import adoption, jobs, secrets, storage
from slurmroll.planner.baseline import Ends, ends_of
from slurmroll.planner.controller import Demands, plan_controller
from slurmroll.planner.files import masked
from slurmroll.planner.model import Controller, JobHit, Plan, StorageChanges
from slurmroll.planner.origins import at_their_origin
from slurmroll.planner.writes import Circumstances, plan_writes
from slurmroll.revision import Inputs, Revision, Strategy
from slurmroll.updates.request import Request
from slurmroll.updates.status import HistoryEntry, utc_now

MAX_JOBS_LISTED = 1000


def plan_attempt(
    head: HeadNode, update_id: str, run: int, request: Request
) -> tuple[Attempt, Committed]:
    """The attempt and its base. Unreadable input raises `Refused`; other refusals are findings."""
    live = head.journal.live_number()
    own = head.journal.recent_commit(update_id, request)
    if request.expect_revision not in (None, live) and not (own and own.number == live):
        message = f"revision {live} is live, not {request.expect_revision} as the request expects"
        raise Refused("revision_mismatch", message)
    ends = ends_of(head, request)
    return _Planner(head, request, ends).attempt(update_id, run), ends.base


class _Planner:
    def __init__(self, head: HeadNode, request: Request, ends: Ends) -> None:
        self._head, self._request, self._ends = head, request, ends
        self._old, self._new = ends.base.revision, ends.revision
        self._findings = [*ends.revision.findings, *ends.transition.findings]
        self._findings += filter(None, [ends.outside_update])
        self._password = None
        if self._new.database:
            fetched = secrets.database_password(head, self._old, self._new.database, request)
            self._password = fetched.value
            self._findings += fetched.findings
        given = Circumstances(request.overwrite_edits, bool(ends.outside_update), self._password)
        self._files = plan_writes(head, ends.base, self._new, given)
        self._findings += self._files.findings

    def attempt(self, update_id: str, run: int) -> Attempt:
        head, ends = self._head, self._ends
        mounts = storage.plan_storage(head, self._old, self._new)
        self._findings += storage.objections(head, mounts)
        slurmdbd, registers = self._plan_accounting(), self._registers()
        controller = plan_controller(
            head,
            Demands(
                contents=self._files.for_slurm,
                replaced_partitions=ends.transition.replaced_partitions,
                replaces_all=self._takes_an_export(mounts),
                replaced_nodes=self._request.replace_nodes or "",
                empties_nodes=bool(mounts.displaced),
                unverified=any(left.plan.disturbs_slurm for left in head.journal.leftovers()),
                restart_reason="it must register with the database" if registers else None,
                baseline_known=ends.transition.baseline_known,
                kill_jobs=self._request.kill_jobs,
            ),
        )
        self._findings += controller.findings
        changes_munge_key = self._plan_munge_key(controller.for_plan["controller"])
        provisioning = self._provisioning(mounts)
        plan = Plan(
            cluster=head.site.cluster,
            base_revision=ends.base.number,
            revision=ends.base.number,
            strategy=ends.transition.strategy,
            changes=tuple(map(masked, ends.transition.changes)),
            provisions=provisioning.resources if provisioning else (),
            files=tuple(self._files.changes),
            storage=mounts,
            slurmdbd=slurmdbd,
            registers=registers,
            changes_munge_key=changes_munge_key,
            **controller.for_plan,
        )
        target = self._target(update_id, plan) if self._is_news(plan) else None
        hits = self._jobs(plan)
        last = {"findings": tuple(at_their_origin(self._findings, self._new)), "jobs": hits}
        return Attempt(
            update_id=update_id,
            run=run,
            request=self._request,
            plan=plan.model_copy(update=last | {"revision": (target or ends.base).number}),
            target=target,
            writes=tuple(self._files.writes),
            static_before=self._old.static_nodes,
            provisioning=provisioning,
            config_before=ends.base.inputs.config if ends.base.inputs else None,
            had_accounting=_database_of(self._old) is not None,
            slurmdbd_before=head.cluster.slurmdbd.status() if slurmdbd else None,
            **controller.for_attempt,
        )

    def _takes_an_export(self, mounts: StorageChanges) -> bool:
        """Whatever the dialect knows, no export goes from under a running node."""
        replaces = self._ends.transition.strategy is not Strategy.COMPUTE_FLEET_STOP
        return replaces and any(m.exported and m in self._old.mounts for m in mounts.removed)

    def _plan_accounting(self) -> Literal["start", "stop"] | None:
        old, new, accounting = self._old, self._new, self._head.cluster.accounting
        strays = any(attempt.plan.slurmdbd for attempt in self._head.journal.leftovers())
        rewritten = new.database and any(
            write.path == new.database.password_file for write in self._files.writes
        )
        differs = strays or rewritten or old.database != new.database
        try:
            if new.external_slurmdbd and new.external_slurmdbd != old.external_slurmdbd:
                accounting.check_reachable(new.external_slurmdbd)
            if new.database and differs and self._password is not None:
                accounting.check_login(new.database, self._password)
        except PassingFault:
            if not has_errors(self._findings):  # else trying again would be in vain
                raise
        except Fault as fault:
            self._findings.append(Finding(code=fault.code, message=fault.message))
        return None if not differs else "start" if new.database else "stop"

    def _registers(self) -> bool:
        """Whether the controller meets another database than the one that it knows."""
        strays = any(attempt.plan.registers for attempt in self._head.journal.leftovers())
        database = _database_of(self._new)
        return database is not None and (strays or database != _database_of(self._old))

    def _plan_munge_key(self, controller: Controller) -> bool:
        writes = secrets.munge_key_writes(self._head, self._old, self._new, self._request)
        for write in writes:
            self._files.add(write, diff="(a secret)")
        if writes and controller is not Controller.DOWN:
            self._findings += secrets.objections_to_munge_key(self._head)
        return bool(writes)

    def _provisioning(self, mounts: StorageChanges) -> Provisioning | None:
        if self._request.provisioned:
            return None
        listed = {*mounts.added, *mounts.removed} & (set(self._old.mounts) ^ set(self._new.mounts))
        templates = [f"{m.directory}: the launch templates' list of mounts" for m in listed]
        if not self._head.site.hooks.provision:
            if templates:
                message = "nodes mount what their launch templates list, so those must change too"
                self._findings.append(
                    Finding(level="warning", code="nodes_mount_at_boot", message=message)
                )
            return None
        ends = self._ends
        old, new = (side.config if side else None for side in (ends.base.inputs, ends.inputs))
        resources = (*ends.transition.cloud_resources, *sorted(templates))
        # An update that could not be undone has left the cloud as it wanted it.
        for attempt in self._head.journal.leftovers():
            if stray := attempt.provisioning:
                old, resources = stray.new, (*stray.resources, *resources)
        unique = tuple(dict.fromkeys(resources))
        return Provisioning(old=old, new=new, resources=unique) if unique else None

    def _jobs(self, plan: Plan) -> tuple[JobHit, ...]:
        if plan.controller is Controller.DOWN or not (plan.nodes.replaced or jobs.Losses.of(plan)):
            return ()
        hits = jobs.jobs_hit(plan, self._request, self._head.cluster.slurm.jobs())
        if blockers := [hit for hit in hits if hit.effect == "blocks"]:
            self._findings.append(jobs.refusal(blockers))
        if len(hits) > MAX_JOBS_LISTED:
            message = f"{len(hits)} jobs are hit, of which {MAX_JOBS_LISTED} are listed"
            self._findings.append(Finding(level="info", code="jobs_not_listed", message=message))
        return tuple(sorted(hits, key=lambda hit: hit.effect == "finishes")[:MAX_JOBS_LISTED])

    def _is_news(self, plan: Plan) -> bool:
        """Whether there is a revision to record."""
        base = self._ends.base
        return bool(
            not plan.is_empty
            or base.number == 0
            or self._ends.outside_update
            or self._head.journal.leftovers()
            or _side_texts(self._ends.inputs) != _side_texts(base.inputs)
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
            request_digest=request.digest(),
            inputs=self._ends.inputs,
            revision=self._new,
            fingerprints=self._files.fingerprints,
            head_node_config=adoption.head_node_config(self._head),
        )


def _database_of(revision: Revision) -> object:
    own = revision.database
    return (own.host, own.port, own.name) if own else revision.external_slurmdbd


def _side_texts(inputs: Inputs | None) -> list[str | None]:
    """These are pinned or carry over, so a change is recorded even if it has no effect yet."""
    sides = (inputs.instance_types, inputs.storage_data, inputs.include_file) if inputs else ()
    return [side.text if side else None for side in sides]
