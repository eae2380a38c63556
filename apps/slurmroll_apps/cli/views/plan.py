"""Plans and drift."""

from collections.abc import Iterator, Sequence

from slurmroll.planner.model import Controller, Drift, FileChange, HostChanges, JobHit, Plan, Reload
from slurmroll_apps.cli.output import Json, Line, Tone, block, indented, section, table
from slurmroll_apps.cli.views.findings import counted, finding_lines
from slurmroll_apps.cli.views.rollouts import preview_lines

_JOBS_SHOWN = 50
_DIFF_TONES: dict[str, Tone] = {"+": "green", "-": "red", "@": "cyan"}
# The gravest first, which is also the order in which jobs are listed.
_EFFECTS: dict[str, tuple[str, Tone]] = {
    "blocks": ("would die: blocks the update", "red"),
    "killed": ("is killed", "red"),
    "waited_for": ("is waited for", "yellow"),
    "finishes": ("finishes first", ""),
}
_RELOADS = {
    Reload.NONE: "slurmctld is left alone",
    Reload.RECONFIGURE: "slurmctld is reconfigured",
    Reload.RESTART: "slurmctld is restarted",
}
_CONTROLLER_NOTES = {
    Controller.STALE: "slurmctld does not run the files that are on disk now",
    Controller.DOWN: "slurmctld does not answer now",
}


def plan_json(plan: Plan) -> Json:
    return plan.model_dump(mode="json") | {"allowed": plan.allowed}


def plan_lines(plan: Plan) -> list[Line]:
    new = f" to {plan.revision}" if plan.revision != plan.base_revision else ""
    return [
        Line(f"Plan for {plan.cluster}, from revision {plan.base_revision}{new}", "bold"),
        *section("Changes", map(Line, plan.changes)),
        *section("Files", _file_lines(plan.files)),
        *section("Storage", _storage_lines(plan)),
        *section("Cloud resources, by the provision hook", map(Line, plan.provisions)),
        *section("Nodes and partitions", _node_lines(plan)),
        *section("Jobs", _job_lines(plan.jobs)),
        *section("Rollout", preview_lines(plan.rollout.model_dump() if plan.rollout else None)),
        *section("Controller", _controller_lines(plan)),
        *section("Hosts", _host_lines(plan.hosts) if plan.hosts else ()),
        *section("Steps", () if plan.is_empty else _step_lines(plan)),
        *section("Findings", finding_lines(finding.model_dump() for finding in plan.findings)),
    ]


def verdict_line(plan: Plan) -> Line:
    if not plan.allowed:
        return Line("Submitting this would be refused.", "bold red")
    if plan.is_empty:
        return Line("Submitting this would change nothing on the cluster.", "green")
    killed = sum(job.effect == "killed" for job in plan.jobs)
    if killed:
        return Line(f"Submitting this would go ahead and kill {counted(killed, 'job')}.", "yellow")
    return Line("Submitting this would go ahead.", "green")


def drift_lines(drift: Drift) -> list[Line]:
    if drift.is_clean:
        return [Line(f"Cluster {drift.cluster} matches revision {drift.revision}.", "green")]
    files = [line for f in drift.files for line in (Line(_place(f), "bold"), *_diff_lines(f.diff))]
    return [
        Line(f"Cluster {drift.cluster} differs from revision {drift.revision}.", "yellow"),
        *section("Files, from the revision to the disk", files),
        *section("Controller, hosts and mounts", map(Line, drift.differences)),
    ]


def _file_lines(files: Sequence[FileChange]) -> Iterator[Line]:
    for file in files:
        edited = " (edited by hand)" if file.hand_edited else ""
        yield Line(f"{file.action} {_place(file)}{edited}", "yellow" if edited else "bold")
        yield from _diff_lines(file.diff)


def _place(file: FileChange) -> str:
    return f"{file.path} on {file.hosts}" if file.hosts else file.path


def _host_lines(hosts: HostChanges) -> Iterator[Line]:
    ssh = f"SSH to {hosts.over_ssh}" if hosts.over_ssh else "no SSH"
    yield Line(f"distribution: {hosts.distribution}; this needs {ssh}")
    for change in hosts.daemons:
        yield Line(f"{change.verb} {change.daemon} on {change.hosts}")
    if hosts.why_slurmd:
        yield Line(f"slurmd must start afresh for {hosts.why_slurmd}")
    for names, reason in hosts.behind.items():
        yield Line(f"{names} stays behind: {reason}", "yellow")


def _diff_lines(diff: str) -> list[Line]:
    lines = block(diff) if diff else []
    if [line.text[:4] for line in lines[:2]] == ["--- ", "+++ "]:
        del lines[:2]  # they repeat the path
    return indented(Line(line.text, _DIFF_TONES.get(line.text[:1], "")) for line in lines)


def _storage_lines(plan: Plan) -> Iterator[Line]:
    verbs = {
        "unmount first": plan.storage.displaced,
        "mount": plan.storage.added,
        "unmount after its nodes": plan.storage.removed,
    }
    return table(
        ((verb, mount.directory, f"{mount.source} ({mount.fstype}, {mount.options})"), "")
        for verb, mounts in verbs.items()
        for mount in mounts
    )


def _node_lines(plan: Plan) -> Iterator[Line]:
    nodes, partitions = plan.nodes, plan.partitions
    rows = {
        "added": nodes.added,
        "removed": nodes.removed,
        "reshaped": nodes.reshaped,
        "emptied first": nodes.emptied,
        f"replaced ({plan.strategy})": nodes.replaced,
        "partitions added": ", ".join(partitions.added),
        "partitions removed": ", ".join(partitions.removed),
    }
    return table((row, "") for row in rows.items() if row[1])


def _job_lines(jobs: Sequence[JobHit]) -> Iterator[Line]:
    gravest = sorted(jobs, key=lambda job: list(_EFFECTS).index(job.effect))[:_JOBS_SHOWN]
    yield from table(
        ((job.id, job.user, job.name, job.state, effect, job.why), tone)
        for job in gravest
        for effect, tone in [_EFFECTS[job.effect]]
    )
    if len(jobs) > _JOBS_SHOWN:
        yield Line(f"and {len(jobs) - _JOBS_SHOWN} more, which --json lists")


def _controller_lines(plan: Plan) -> Iterator[Line]:
    if note := _CONTROLLER_NOTES.get(plan.controller):
        yield Line(note, "yellow")
    if plan.stays_stopped:
        yield Line(f"slurmctld {'is' if plan.stops_controller else 'stays'} stopped", "yellow")
    else:
        yield Line(": ".join(filter(None, (_RELOADS[plan.reload], plan.reload_reason))))
    yield Line(f"rehearsal: {plan.rehearsal}", "red" if plan.rehearsal == "failed" else "")


def _step_lines(plan: Plan) -> Iterator[Line]:
    return table(
        (("" if index else step.name, text), "" if step.actions else "dim")
        for step in plan.steps
        for index, text in enumerate([*step.actions, *filter(None, [step.note])] or [""])
    )
