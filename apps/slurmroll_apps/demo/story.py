"""A plan, an update, a failure with its undo, and a retry by hand."""

import click

from slurmroll.errors import ExitCode
from slurmroll_apps.demo.configs import GROW, LOG_JOBS
from slurmroll_apps.demo.stage import Stage
from slurmroll_apps.demo.terminal import Shell, heading, say


def tell(stage: Stage, shell: Shell) -> None:
    cluster = ("--cluster", stage.site.cluster)
    _show_jobs(stage)

    heading("1. See what a change would do")
    say(f"{GROW} doubles the queue and raises its time limit. A plan changes nothing.")
    shell.slurmroll("plan", GROW, *cluster)

    heading("2. Apply it")
    shell.slurmroll("submit", GROW, *cluster, "--id", "grow", "--wait")

    heading("3. A step fails, and the update is undone")
    say(f"{LOG_JOBS} adds four more nodes and a log of completed jobs. {stage.mishap}")
    stage.arrange_mishap()
    shell.slurmroll(
        "submit", LOG_JOBS, *cluster, "--id", "log-jobs", "--wait", expect=ExitCode.FAILED
    )

    heading("4. Remove the cause, and run the failed step again")
    stage.repair()
    shell.slurmroll("retry", "log-jobs", "--wait")

    heading("5. What is left")
    shell.slurmroll("history", *cluster)
    _show_jobs(stage)


def _show_jobs(stage: Stage) -> None:
    states = (f"job {job} is {stage.job_state(job)}" for job in stage.jobs)
    click.echo(f"\nOn the cluster, {' and '.join(states)}.")
