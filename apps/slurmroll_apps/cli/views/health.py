"""Verdicts, and the health of a cluster's nodes."""

from collections.abc import Iterator
from datetime import UTC, datetime

from slurmroll.slurm import hostlist
from slurmroll_apps.cli.output import Json, Line, Tone, indented, section, table
from slurmroll_apps.cli.views.live import local_time

_RECENT_DEEDS = 4


def verdict_lines(verdict: Json) -> list[Line]:
    action = "" if verdict["action"] == "ignore" else f"; the policy says {verdict['action']}"
    heading = f"{verdict['node'] or 'The node'}: {verdict['state']}{action}"
    cards = table((pair, _tone(pair[1])) for pair in verdict["cards"].items())
    return [
        Line(heading, _tone(verdict["state"])),
        *section("Cards", cards),
        *section("Findings", table((_cells(finding), "") for finding in verdict["findings"])),
        *section("Notes", (Line(note, "yellow") for note in verdict["notes"])),
    ]


def summary_lines(cluster: str, summary: Json) -> Iterator[Line]:
    modes = {
        "record": "record-only, so no node is touched (the site file's health.mode)",
        "repair": "repairs are on",
    }
    mode = modes.get(summary["mode"], "its worker has not started yet")
    yield Line(f"Cluster {cluster}: {summary['faulty']} faulty node(s); {mode}", "bold")
    if summary["breaker_open"]:
        yield Line(f"!! The breaker is open: {summary['breaker_reason']}.", "bold red")
        yield Line(
            f"!! {summary['waiting']} node(s) wait. To go on: slurmroll health reset-breaker "
            f"--cluster {cluster} --backlog drop|replay",
            "bold red",
        )
    if summary["unread"]:
        yield Line(f"{summary['unread']} report(s) wait for the worker to read them.", "yellow")


def health_lines(health: Json, *, in_full: bool) -> Iterator[Line]:
    """Unless `in_full`, nodes with nothing to tell share a line, and histories are cut short."""
    yield from summary_lines(health["cluster"], health)
    plain = []
    for node in health["nodes"]:
        if in_full or node["findings"] or node["doubts"] or node["history"]:
            yield Line()
            yield from node_lines(health["cluster"], node, None if in_full else _RECENT_DEEDS)
        else:
            plain.append(node["node"])
    if plain:
        yield from (Line(), Line(f"Healthy: {hostlist.fold(plain)}", "green"))
    if not health["nodes"]:
        yield Line(f"Nothing has been reported{' on those nodes' if in_full else ''}.")


def node_lines(cluster: str, node: Json, deeds: int | None = _RECENT_DEEDS) -> Iterator[Line]:
    parts = [node["state"], node["phase"], node["detail"]]
    if node["withheld"]:
        parts.append(f"would {node['action']}, but {node['withheld']}")
    yield Line(f"{node['node']}: {'; '.join(filter(None, parts))}", _tone(node["state"]))
    rows: list[tuple[list[str], Tone]] = [
        ([_time(f["first_seen"]), f["source"], *_cells(f)], "dim" if f["set_aside"] else "")
        for f in node["findings"]
    ]
    lines = [*table(rows), *(Line(f"{s} is unclear: {why}") for s, why in node["doubts"].items())]
    for deed in node["history"][-deeds if deeds else 0 :]:
        cause = f" ({deed['cause']}, report {deed['report']})" if deed["report"] else ""
        lines.append(Line(f"{_time(deed['at'])}  {deed['what']}{cause}", "cyan"))
    if node["held"]:
        release = f"slurmroll health release {node['node']} --cluster {cluster}"
        lines.append(Line(f"Held for a person: {node['held']}. To end that: {release}", "bold red"))
    yield from indented(lines)


def _cells(finding: Json) -> list[str]:
    aside = finding.get("set_aside") and f"(set aside: {finding['set_aside']})"
    said = " ".join(filter(None, (finding["code"], finding["message"], aside)))
    return [finding["kind"], finding["device"] or "-", finding["check"] or "-", said]


def _time(seconds: float) -> str:
    return local_time(datetime.fromtimestamp(seconds, UTC).isoformat())


def _tone(state: str) -> Tone:
    return "green" if state == "Healthy" else "red" if "Unhealthy" in state else "yellow"
