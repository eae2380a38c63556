"""Updates on the real lab, timed from a warm `Client.submit` to the final state."""

import random
import time
from collections import defaultdict
from functools import partial
from statistics import median

from benchmarks.lab import InsideProgram, queues, running_stack
from benchmarks.table import Row

# On Slurm 22.05, as multiples of the floor.
TARGETS = {(1_000, "applied"): 2, (10_000, "applied"): 2, (1_000, "unchanged"): 0.25}
WORK = {"applied": "Add a node", "unchanged": "No change"}
WARM_UP = 2  # rounds, one for each pool process


def rows(rounds):
    for slurm in ("22.05", "24.11"):
        for nodes in (1_000, 10_000):
            with running_stack(nodes, slurm) as stack:
                yield from _rows_of(Alternation(stack, nodes), slurm, rounds)


def _rows_of(alternation, slurm, rounds):
    where = f"{alternation.nodes:,} nodes, Slurm {slurm}"
    targets = TARGETS if slurm == "22.05" else {}
    alternation.medians(WARM_UP, _seconds_of)
    seconds = alternation.medians(rounds, _seconds_of)
    for outcome, work in WORK.items():
        target = targets.get((alternation.nodes, outcome))
        yield Row(f"{work}; {where}", seconds[outcome], "floor", seconds["floor"], target)
    if targets:
        # In rounds of its own, since the listener takes a share of the machine.
        stops = []
        rest = alternation.medians(rounds, _listening(alternation.stack, stops), ("applied",))
        # Both stop it by the same call, and chance decides whether that takes 0 s or 1 s.
        ours, floor = (median(stops) + rest[name] for name in ("applied", "floor"))
        yield Row(f"slurmctld answers nothing; {where}", ours, "floor", floor, 1.1)


def _seconds_of(act):
    began = time.perf_counter()
    act()
    return time.perf_counter() - began


def _listening(stack, stops):
    listener = InsideProgram(stack, "silence.py")

    def silence_of(act):
        listener.ask()
        act()
        stopping, rest = map(float, listener.ask().split())
        stops.append(stopping)
        return rest

    return silence_of


class Alternation:
    """The floor, an update that adds a node, and the same one again, in turn."""

    def __init__(self, stack, nodes):
        self.stack, self.nodes = stack, nodes
        self._floor = InsideProgram(stack, "floor.py")
        self._added = 0
        self._rng = random.Random(0)

    def medians(self, rounds, measure, outcomes=tuple(WORK)):
        acts = {"floor": self._floor.ask} | {each: partial(self._apply, each) for each in outcomes}
        figures = defaultdict(list)
        for _ in range(rounds):
            self._added += 1
            self._config = self.stack.config(*queues(self.nodes, self._added))
            for name, act in acts.items():
                # How long a stop takes depends on where in its one-second loops slurmctld is.
                time.sleep(1 + self.nodes / 10_000 + self._rng.random())
                figures[name].append(measure(act))
                if name == "applied":
                    assert self.stack.client.plan_of(self._status.id).rehearsal == "passed"
        return {name: median(values) for name, values in figures.items()}

    def _apply(self, outcome):
        self._status = status = self.stack.apply(self._config)
        assert (status.state, status.outcome) == ("succeeded", outcome), status.error
