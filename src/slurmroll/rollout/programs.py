"""Runs the site's programs that check and replace a node."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from slurmroll.cluster.commands import Runner
from slurmroll.errors import Fault
from slurmroll.journal.lock import held_descriptors
from slurmroll.site.model import Site
from slurmroll.updates.status import storable

AT_ONCE = 64
_MAX_REMARK = 300


class Program(NamedTuple):
    kind: Literal["check", "replace"]
    node: str
    reason: str


class Result(NamedTuple):
    verdict: Literal["good", "not_yet", "bad"]
    remark: str = ""


def run_all(site: Site, programs: Sequence[Program]) -> dict[Program, Result]:
    descriptors = held_descriptors()
    runner = Runner(site.rollout.program_timeout, lambda: descriptors)

    def run(program: Program) -> Result:
        argv = site.rollout.check if program.kind == "check" else site.rollout.replace
        message = {"cluster": site.cluster, "node": program.node, "reason": program.reason}
        stdin = json.dumps(message).encode()
        try:
            result = runner.run([*argv, program.node], stdin=stdin, leaves_daemons=True)
        except Fault as fault:
            return Result("bad", storable(fault.message)[:_MAX_REMARK])
        if result.ok:
            return Result("good")
        remark = storable(result.fault(Fault, "").message)[:_MAX_REMARK]
        return Result("not_yet" if result.status == os.EX_TEMPFAIL else "bad", remark)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(programs, pool.map(run, programs), strict=True))
