"""The real worker, with its chain, lock and records, around steps that do nothing."""

import sys
from pathlib import Path

from benchmarks.engine.probe import fourth_step
from slurmroll.updates.names import Step
from slurmroll_apps.cli import main
from slurmroll_tasks.runner import Runner
from slurmroll_tasks.work import Nothing

directory, site_file, url = sys.argv[1:]


def perform_nothing(runner, record, update, step):
    if step is Step.GENERATE_CONFIGS:
        fourth_step(Path(directory))
    return Nothing("idle")


Runner._perform = perform_nothing
main(["worker", "--site", site_file, "--redis", url])
