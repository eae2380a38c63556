"""Restarting a daemon, and polling until it really answers."""

import re
from collections.abc import Callable

from slurmroll.cluster.interface import Service
from slurmroll.errors import Fault, PassingFault
from slurmroll.planner.files import masked
from slurmroll_tasks.update import Update

_SHORTEST_POLL, _LONGEST_POLL = 0.002, 0.2


def restart(
    update: Update, name: str, service: Service, answers: Callable[[], bool], limit: float
) -> None:
    service.stop()
    service.start()
    await_answer(update, name, service, answers, limit)


def await_answer(
    update: Update, name: str, service: Service, answers: Callable[[], bool], limit: float
) -> None:
    clock = update.cluster.clock
    began = clock.now()
    while not answers():
        waited = clock.now() - began
        if service.status().state != "running":
            raise death(name, service)
        if waited > limit:
            message = f"{name} runs and has not answered for {limit:g} s"
            raise PassingFault(f"{name}_silent", message, output=masked(service.recent_output()))
        clock.sleep(min(max(waited / 20, _SHORTEST_POLL), _LONGEST_POLL))


def death(name: str, service: Service) -> Fault:
    output = masked(service.recent_output())
    fatal = re.findall(r"fatal: .*", output)
    return Fault(f"{name}_died", ": ".join([f"{name} exited", *fatal[-1:]]), output=output)
