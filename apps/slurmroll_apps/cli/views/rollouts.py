"""Rollouts and their forecasts. Works on plain JSON, since `status` uses it too."""

from collections.abc import Iterator, Sequence

from slurmroll_apps.cli.output import Json, Line, Tone, indented, section, table

_STATE_TONES: dict[str, Tone] = {"done": "green", "running": "cyan", "paused": "yellow"}
_PHASE_TONES: dict[str, Tone] = {"failed": "red", "left_alone": "yellow", "done": "green"}
_NODES_SHOWN = 50
_CHART_HEIGHT = 6
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def rollout_lines(rollout: Json | None) -> Iterator[Line]:
    if rollout is None:
        return
    yield from _summary(rollout)
    if rollout["waiting"]:
        yield Line(f"waiting for {rollout['waiting']}")
    if rollout["stuck"]:
        yield Line(f"free of jobs, yet not replaced: {rollout['stuck']}", "yellow")
    for nodes, why in rollout["failed"].items():
        yield Line(f"failed, and kept out: {nodes} ({why})", "red")
    for nodes, why in rollout["left_alone"].items():
        yield Line(f"left alone: {nodes} ({why})", "yellow")
    yield from _unmounts(rollout)
    if rollout["state"] in ("paused", "halted") or rollout["failed"]:
        yield Line("for the ways on, see: slurmroll rollout status")


def report_lines(report: Json, *, every_node: bool) -> list[Line]:
    rollout, nodes = report["rollout"], report["nodes"]
    shown = nodes if every_node else nodes[:_NODES_SHOWN]
    rows = [
        *table(
            (
                (n["node"], n["phase"].replace("_", " "), n["detail"]),
                _PHASE_TONES.get(n["phase"], ""),
            )
            for n in shown
        )
    ]
    if len(shown) < len(nodes):
        rows.append(Line(f"and {len(nodes) - len(shown)} more, which --all lists"))
    asked = report["asked"] and Line(f"asked to {report['asked']}; the worker has yet to", "yellow")
    return [
        Line(f"Update {report['id']} on {report['cluster']}", "bold"),
        *indented([*_summary(rollout), *filter(None, [asked]), *_unmounts(rollout)]),
        *section("Nodes", rows),
        *section("Next", table((row, "") for row in _ways_on(report["id"], rollout))),
    ]


def preview_lines(preview: Json | None) -> Iterator[Line]:
    if preview is None:
        return
    pace, budget = preview["pace"], preview["max_unavailable"]
    at_once = f"at most {budget} out at once" if budget else "all at once"
    canary = f", after a canary of {pace['canary']}" if pace["canary"] else ""
    yield Line(f"{preview['nodes']} running node(s), {at_once}{canary}")
    if preview["first"]:
        yield Line(f"first: {preview['first']}")
    if pace["drain_deadline"] is not None:
        then = pace["on_deadline"] or "halt"
        yield Line(f"if a node still has jobs after {_span(pace['drain_deadline'])}: {then}")
    if forecast := preview["forecast"]:
        yield from _forecast_lines(forecast)


def _summary(rollout: Json) -> Iterator[Line]:
    budget = rollout["max_unavailable"]
    terms = rollout["strategy"] + (f", at most {budget} out at once" if budget else "")
    progress = f"{rollout['replaced']} of {rollout['total']} nodes replaced"
    tone = _STATE_TONES.get(rollout["state"], "red")
    yield Line(f"rollout {rollout['state']}: {progress} ({terms})", tone)
    if rollout["why"]:
        yield Line(rollout["why"], tone)


def _unmounts(rollout: Json) -> Iterator[Line]:
    for directory, obstacle in rollout["unmounts"].items():
        yield Line(f"still to unmount {directory}: {obstacle}")


def _ways_on(update_id: str, rollout: Json) -> Iterator[tuple[str, str]]:
    is_stopped = rollout["state"] in ("paused", "halted")
    if is_stopped or rollout["failed"]:
        again = "check the failed nodes again" if rollout["failed"] else "go on"
        yield f"slurmroll rollout resume {update_id}", again
    if rollout["failed"]:
        yield f"slurmroll rollout release {update_id}", "let the failed nodes take jobs as they are"
        yield "slurmroll rollback", "or a corrected submit: replaces the failed nodes first"
    if is_stopped:
        yield f"slurmroll rollout abort {update_id}", "leave the other nodes as they are"


def _forecast_lines(forecast: Json) -> Iterator[Line]:
    fewest = f"with at least {forecast['lowest']} of {forecast['nodes']} nodes in service"
    if forecast["seconds"] is None:
        yield Line(f"forecast: it would not end by itself, {fewest}", "yellow")
    else:
        yield Line(f"forecast: {_span(forecast['seconds'])}, {fewest}", "bold")
    if forecast["unfinished"]:
        yield Line(f"not replaced: {forecast['unfinished']}", "yellow")
    if len(forecast["capacity"]) > 1:
        yield from _chart(forecast["capacity"], forecast["nodes"], forecast["lowest"])
    yield Line("assuming:")
    yield from indented(map(Line, forecast["assumptions"]))


def _chart(capacity: Sequence[tuple[float, int]], top: int, lowest: int) -> Iterator[Line]:
    bottom = max(0, lowest - max(1, top - lowest))  # so that a dip of a hundredth still shows
    width = len(str(top))
    heights = [8 * _CHART_HEIGHT * (count - bottom) // (top - bottom) for _, count in capacity]
    for row in reversed(range(_CHART_HEIGHT)):
        bars = "".join(_EIGHTHS[min(8, max(0, height - 8 * row))] for height in heights)
        yield Line(f"{top if row == _CHART_HEIGHT - 1 else '':>{width}} │{bars}", "cyan")
    yield Line(f"{bottom:>{width}} └{'─' * len(heights)}", "cyan")
    yield Line(f"{'':>{width}}  now{_span(capacity[-1][0]):>{len(heights) - 3}}")


def _span(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.0f} s"
