"""Restarting and reloading slurmctld, forwards and in an undo."""

import re

from slurmroll.errors import Fault, PassingFault
from slurmroll.planner import readback
from slurmroll.planner.files import masked
from slurmroll_tasks.update import Update

_SHORTEST_POLL, _LONGEST_POLL = 0.002, 0.2


def runs_files_on_disk(update: Update) -> bool:
    return update.slurm.ping() and update.slurm.live_config().matches_disk


def restart(update: Update) -> None:
    service = update.cluster.slurmctld
    service.stop()
    service.start()
    await_answer(update)


def await_answer(update: Update) -> None:
    clock, limit = update.cluster.clock, update.site.timing.controller_start
    began = clock.now()
    while not update.slurm.ping():
        waited = clock.now() - began
        if update.cluster.slurmctld.status().state != "running":
            raise death(update)
        if waited > limit:
            message = f"slurmctld runs and has not answered for {limit:g} s"
            raise PassingFault("controller_silent", message, output=last_words(update))
        clock.sleep(min(max(waited / 20, _SHORTEST_POLL), _LONGEST_POLL))


def reconfigure(update: Update) -> None:
    update.slurm.reconfigure()
    # Newer versions return at once and then start afresh; older ones may have just died of it.
    await_answer(update)


def verify(update: Update, settings: tuple[str, ...] = ()) -> None:
    if found := readback.differences(update.head, settings):
        raise PassingFault("not_live", f"the configuration is not live: {'; '.join(found)}")


def death(update: Update) -> Fault:
    output = last_words(update)
    fatal = re.findall(r"fatal: .*", output)
    return Fault("controller_died", ": ".join(["slurmctld exited", *fatal[-1:]]), output=output)


def last_words(update: Update) -> str:
    return masked(update.cluster.slurmctld.recent_output())
