"""From a request to a plan. Reads the cluster and changes nothing."""

from contextlib import suppress
from typing import Literal

from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Attempt, Committed, Provisioning
from slurmroll.planner import adoption, files, jobs, secrets, shares, storage
from slurmroll.planner.baseline import Ends, ends_of
from slurmroll.planner.controller import ControllerPlan, Demands, plan_controller
from slurmroll.planner.effects import DATABASE_KEYS
from slurmroll.planner.estate import Estate
from slurmroll.planner.files import masked
from slurmroll.planner.hosts import HostPlanner, HostsPlan, refuse_if_backup_in_control
from slurmroll.planner.model import Controller, JobHit, NodeChanges, Plan, Reload, StorageChanges
from slurmroll.planner.origins import at_their_origin
from slurmroll.planner.writes import Circumstances, plan_writes
from slurmroll.revision import Inputs, Revision, Strategy
from slurmroll.sealing import without_secrets
from slurmroll.sealing.opening import Secrets
from slurmroll.slurm import hostlist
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
    planner = _Planner(head, request, ends)
    return planner.attempt(update_id, run), planner.base


class _Planner:
    def __init__(self, head: HeadNode, request: Request, ends: Ends) -> None:
        self._head, self._request, self._ends = head, request, ends
        self.base, self._opener = ends.base, Secrets(head.site.state_dir)
        self._old, self._new = ends.base.revision, shares.opened(head, ends.revision, self._opener)
        with suppress(Refused):  # a lost key must not stand in the way of a new submission
            self._old = shares.opened(head, self._old, self._opener)
        self._hide = self._opener.hide if self._new.hosts or self._old.hosts else str
        self._findings = [*ends.revision.findings, *ends.transition.findings]
        self._findings += filter(None, [ends.outside_update])
        self._password = None
        if self._new.database:
            fetched = secrets.database_password(head, self._old, self._new.database, request)
            self._password = fetched.value
            self._findings += fetched.findings
        outside = bool(ends.outside_update)
        given = Circumstances(request.overwrite_edits, outside, self._password, self._hide)
        old, new = (shares.head_part(head.site, side) for side in (self._old, self._new))
        self._files = plan_writes(head, ends.base.model_copy(update={"revision": old}), new, given)
        for key in (file for file in self._new.files if "munge" in file.read_by):
            self._files.fingerprints[key.path] = files.fingerprint(key, key.content)
        self._findings += self._files.findings

    def attempt(self, update_id: str, run: int) -> Attempt:
        head, ends = self._head, self._ends
        mounts = storage.plan_storage(head, self._old, self._new)
        self._findings += storage.objections(head, mounts)
        slurmdbd, registers = self._plan_accounting(), self._registers()
        roster, was_stopped = self._new.hosts, shares.keeps_controller_stopped(self._old)
        if roster and not head.cluster.hosts.is_this_machine(roster.head):
            message = f"the first controller is {roster.head}, and this worker runs on another host"
            raise Refused("wrong_controller", message)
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
                staged=self._files.others if roster else {},
                recorded=self._files.recorded,
                managed=roster.everyone if roster else "",
                may_be_fresh=roster is not None and (was_stopped or not ends.base.number),
                stays_stopped=shares.keeps_controller_stopped(self._new),
            ),
        )
        if roster and controller.for_plan["controller"] is Controller.DOWN:
            refuse_if_backup_in_control(head)
        self._findings += controller.findings
        controller.for_plan["files"] = tuple(self._files.changes)
        if roster and not has_errors(self._findings):
            controller.for_attempt["was_idle"] = controller.is_fresh or (
                was_stopped and controller.for_plan["controller"] is Controller.DOWN
            )
            self._plan_hosts(controller)
        listed = len(self._files.changes)
        changes_munge_key = self._plan_munge_key(controller.for_plan["controller"])
        provisioning = self._provisioning(mounts)
        controller.for_plan["files"] += tuple(self._files.changes[listed:])
        plan = Plan(
            cluster=head.site.cluster,
            base_revision=ends.base.number,
            revision=ends.base.number,
            strategy=ends.transition.strategy,
            changes=tuple(masked(self._hide(change)) for change in ends.transition.changes),
            provisions=provisioning.resources if provisioning else (),
            storage=mounts,
            slurmdbd=slurmdbd,
            registers=registers,
            changes_munge_key=changes_munge_key,
            **controller.for_plan,
        )
        target = self._target(update_id, plan) if self._is_news(plan) else None
        hits = self._jobs(plan)
        findings = (f.model_copy(update={"message": self._hide(f.message)}) for f in self._findings)
        last = {"findings": tuple(at_their_origin(findings, self._new)), "jobs": hits}
        return Attempt(
            update_id=update_id,
            run=run,
            request=self._request,
            plan=plan.model_copy(update=last | {"revision": (target or ends.base).number}),
            target=target,
            writes=tuple(self._files.writes),
            static_before=self._old.static_nodes,
            provisioning=provisioning,
            config_before=ends.base.inputs.cluster_yaml if ends.base.inputs else None,
            had_accounting=_database_of(self._old) is not None,
            slurmdbd_before=head.cluster.slurmdbd.status() if slurmdbd else None,
            **controller.for_attempt,
        )

    def _plan_hosts(self, controller: ControllerPlan) -> None:
        estate = Estate(self._head, self._new, self._opener)
        overwrite = self._request.overwrite_edits
        hosts = HostPlanner(estate, self.base, self._files, controller, overwrite_edits=overwrite)
        planned = hosts.plan()
        self._findings += planned.findings
        self._adopt(planned)
        for_plan, settings = controller.for_plan, controller.effects.settings
        for_plan |= {"hosts": planned.changes, "files": planned.files}
        controller.for_attempt |= {
            "hosts": planned.attempt,
            "forgets_cluster_id": not settings.isdisjoint(DATABASE_KEYS),
        }
        if planned.restarts_controller:
            for_plan |= {"reload": Reload.RESTART, "reload_reason": planned.restarts_controller}
        if planned.emptied:
            nodes = for_plan.get("nodes") or NodeChanges()
            for_plan["nodes"] = nodes.model_copy(update={"emptied": hostlist.fold(planned.emptied)})
        if controller.stays_stopped:
            for_plan["stays_stopped"] = True
            message = "this revision keeps slurmctld stopped, so it is installed but not live"
            self._findings.append(Finding(level="warning", code="not_live", message=message))

    def _adopt(self, hosts: HostsPlan) -> None:
        """Revision 0 also holds what the hosts have of their own, so that a rollback keeps it."""
        if self._head.journal.revision_numbers():
            return
        found = self.base.revision
        own = (file for file in hosts.found if "munge" not in file.read_by)
        found = found.model_copy(update={"files": (*found.files, *own)})
        self.base = self.base.model_copy(update={"revision": found})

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
        old, new = (side.cluster_yaml if side else None for side in (ends.base.inputs, ends.inputs))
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
            or _placement(self._ends.revision) != _placement(base.revision)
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
                commit=self._ends.revision.commit,
                committed_at=utc_now(),
                changes=plan.changes,
            ),
            request_digest=request.digest(),
            inputs=self._ends.inputs,
            revision=self._ends.revision,
            fingerprints=self._files.fingerprints,
            head_node_config=adoption.head_node_config(self._head),
        )


def _database_of(revision: Revision) -> object:
    own = revision.database
    return (own.host, own.port, own.name) if own else revision.external_slurmdbd


def _side_texts(inputs: Inputs | None) -> list[str | None]:
    """These are pinned or carry over, so a change is recorded even if it has no effect yet."""
    sides = (inputs.instance_types, inputs.storage_data, inputs.include_file) if inputs else ()
    texts = [side.text if side else None for side in sides]
    return [*texts, without_secrets(inputs.facts.text)] if inputs and inputs.facts else texts


def _placement(revision: Revision) -> object:
    return revision.hosts, revision.distribution, revision.directories, revision.daemons
