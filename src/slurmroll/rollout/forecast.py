"""How long a rollout would take and what it would cost, found on the simulator."""

import math
from collections.abc import Collection, Iterator, Sequence
from statistics import median

from slurmroll.cluster import nodes as states
from slurmroll.revision import Strategy
from slurmroll.rollout import budget, experience
from slurmroll.rollout.settings import Pace
from slurmroll.rollout.status import Forecast
from slurmroll.rollout.survey import Survey
from slurmroll.simulator import configuration, foresight
from slurmroll.slurm import hostlist

_USUAL_TURN = 300.0
_MOST_PENDING = 20_000
_SAMPLES = 60


def forecast(
    survey: Survey, outdated: Collection[str], pace: Pace, limit: int | None, strategy: Strategy
) -> Forecast:
    head, slurm, live = survey.head, survey.head.cluster.slurm, survey.live
    jobs, running = {job.id: job for job in slurm.jobs()}, slurm.running_jobs()
    pending = min(sum(job.state == "PENDING" for job in jobs.values()), _MOST_PENDING)
    world = foresight.copy_of(head.site, survey.now, configuration.of(survey.configuration), live)
    foresight.load_jobs(world, running, jobs, pending)

    measured = experience.turn_times(head.journal)
    others = budget.out_now(head.journal).difference(outdated)
    theirs = {
        n for n in outdated if n not in world.nodes.states or states.is_not_ours_to_touch(live[n])
    }
    terminates = strategy is Strategy.TERMINATE
    rules = foresight.Rules(
        room=math.inf if limit is None else limit - len(others),
        canary=pace.canary or 0,
        turn=median(measured) if measured else _USUAL_TURN,
        deadline=0 if terminates else pace.drain_deadline,
        on_deadline="terminate" if terminates else pace.on_deadline or "halt",
    )
    play = foresight.Play(world, set(outdated) - theirs, rules)
    play.run()

    def assumptions() -> Iterator[str]:
        source = f"the median of the last {len(measured)}" if measured else "none was measured yet"
        yield f"A node is back {rules.turn:.0f} s after its last job ({source}), and none fails."
        endless = sum(job.ends_by is None for job in running)
        never = f", and the {endless} without one never end" if endless else ""
        yield f"The {len(running)} running job(s) last to their time limits{never}."
        like = (
            f"The {pending} pending job(s) are like the running ones, and no" if pending else "No"
        )
        yield f"{like} more jobs arrive."
        if others and limit is not None:
            yield f"{hostlist.fold(others)} stay out, for repairs or other rollouts."

    up = {name for name in live if survey.is_in_service(name) and not states.is_off(live[name])}
    nodes = len((up - others).union(outdated) - theirs)
    capacity = [(moment - survey.now, nodes - out) for moment, out in play.history]
    return Forecast(
        seconds=None if play.left else world.timeline.now - survey.now,
        nodes=nodes,
        capacity=tuple(_sampled(capacity)),
        lowest=min(count for _, count in capacity),
        unfinished=hostlist.fold(play.left | play.skipped | theirs),
        assumptions=tuple(assumptions()),
    )


def _sampled(steps: Sequence[tuple[float, int]]) -> Iterator[tuple[float, int]]:
    """The lowest count within each of so many equal spans, and then the last."""
    end, index = steps[-1][0], 0
    for sample in range(_SAMPLES if end else 0):
        start, stop = end * sample / _SAMPLES, end * (sample + 1) / _SAMPLES
        while steps[index + 1][0] <= start:
            index += 1
        lowest = steps[index][1]
        while steps[index + 1][0] < min(stop, end):
            index += 1
            lowest = min(lowest, steps[index][1])
        yield round(start, 1), lowest
    yield round(end, 1), steps[-1][1]
