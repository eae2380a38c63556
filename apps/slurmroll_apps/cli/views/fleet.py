"""Where each cluster of a fleet stands."""

from collections.abc import Iterator, Sequence

from slurmroll.fleet.run import Member
from slurmroll_apps.cli.output import Json, Line, Tone, table

_TONES: dict[str, Tone] = {"passed": "green", "failed": "red", "away": "yellow"}


def news_line(member: Member) -> Line:
    text = f"wave {member.wave.name}, {member.cluster}: {member.verdict}: {member.detail}"
    return Line(text, _TONES.get(member.verdict, ""))


def summary_lines(members: Sequence[Member]) -> Iterator[Line]:
    rows = (
        ((m.wave.name, m.cluster, m.request.source, m.verdict, m.detail), _TONES.get(m.verdict, ""))
        for m in members
    )
    return table([(("WAVE", "CLUSTER", "SOURCE", "STATE", "DETAIL"), "bold"), *rows])


def summary(run_id: str, members: Sequence[Member]) -> Json:
    clusters = [
        {
            "wave": member.wave.name,
            "cluster": member.cluster,
            "source": member.request.source,
            "update": member.update_id,
            "state": member.verdict,
            "detail": member.detail,
        }
        for member in members
    ]
    return {"id": run_id, "clusters": clusters}
