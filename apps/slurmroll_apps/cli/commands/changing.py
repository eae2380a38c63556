"""Planning, submitting, retrying and cancelling updates."""

import functools
from collections.abc import Callable
from typing import Any

import click

from slurmroll.configs import open_config
from slurmroll.errors import ExitCode
from slurmroll.revision import Strategy
from slurmroll_apps.cli import options, pace_options
from slurmroll_apps.cli.output import Line, report
from slurmroll_apps.cli.target import Target
from slurmroll_apps.cli.views.plan import plan_json, plan_lines, verdict_line

# Each of these is named after the field of `Request` that it sets.
_config_options = options.several(
    options.side_inputs,
    click.option("--change-set", metavar="FILE", help="A ready-made ParallelCluster change set."),
)
_consent_options = options.several(
    click.option(
        "--strategy",
        type=click.Choice([strategy.value for strategy in Strategy], case_sensitive=False),
        metavar="|".join(Strategy),
        help="Overrides the file's QueueUpdateStrategy.",
    ),
    click.option(
        "--expect-revision", type=int, metavar="N", help="Refuse unless this revision is live."
    ),
    options.flag("--provisioned", "The cloud resources that the change needs exist."),
    options.flag("--kill-jobs", "Go ahead even if jobs die."),
    options.flag("--wait-for-jobs", "Wait for the jobs that would die."),
    options.flag("--overwrite-edits", "Overwrite hand edits to managed files."),
    options.flag("--force-window", "Stop clustermgtd despite a stale heartbeat or booting nodes."),
    pace_options.pace,
)
_queueing_options = options.several(
    click.option("--id", metavar="ID", help="The same id again is the same update."),
    options.flag("--now", "Run even while the cluster is paused."),
    click.option("--reason", help="Why, for the history."),
)


def _followed(handler: Callable[..., str]) -> options.Handler:
    """For a handler that returns an update's id: reports on that update, waiting if asked to."""

    @options.flag("--wait", "Follow the update to its end, and exit as it did.")
    @options.flag("--wait-rollout", "Like --wait, and until its nodes are replaced too.")
    @options.seconds("Like --wait, but no longer than this. The update goes on.")
    @options.target
    @options.as_json
    @functools.wraps(handler)
    def follow(
        target: Target,
        wait: bool,
        wait_rollout: bool,
        timeout: float | None,
        as_json: bool,
        **others: Any,
    ) -> int:
        from slurmroll_apps.cli.waiting import acknowledge, wait_for

        update_id = handler(target, **others)
        if wait or wait_rollout or timeout is not None:
            return wait_for(
                target,
                update_id,
                timeout,
                rollout=wait_rollout,
                as_json=as_json,
                cancelling=click.get_current_context().info_name == "cancel",
            )
        return acknowledge(target, update_id, as_json)

    return follow


@click.command()
@click.argument("config")
@options.cluster
@options.flag("--local", "Plan here on the controller, with no Redis, worker or site file.")
@_config_options
@_consent_options
@pace_options.forecast
@options.seconds("How long to wait for the worker's answer. By default 300.", 300)
@options.target
@options.as_json
def plan(
    target: Target,
    config: str,
    cluster: str | None,
    local: bool,
    timeout: float,
    as_json: bool,
    **fields: Any,
) -> int:
    """Show what submit would do now, and change nothing.

    Exits 2 if it would be refused.
    """
    document = open_config(config)
    if local:
        from slurmroll_apps.cli.local_plan import plan_here

        made = plan_here(target, document, cluster, fields)
    else:
        name = target.named_cluster(cluster)
        made = target.client.plan(document, cluster=name, timeout=timeout, **fields)
    report(plan_json(made), [*plan_lines(made), Line(), verdict_line(made)], as_json)
    return ExitCode.DONE if made.allowed else ExitCode.REFUSED


@click.command()
@click.argument("config", required=False)
@options.cluster
@options.flag("--from-head-node", "Send the files that ParallelCluster left on this head node.")
@click.option("--from", "earlier", metavar="ID", help="Send that update's request again.")
@_config_options
@_consent_options
@_queueing_options
@_followed
def submit(
    target: Target,
    config: str | None,
    cluster: str | None,
    from_head_node: bool,
    earlier: str | None,
    **fields: Any,
) -> str:
    """Queue the configuration that a cluster should have.

    Side inputs that are left out carry over from the last revision.
    """
    # A flag that is not given leaves the earlier request's as it was.
    given = {name: value for name, value in fields.items() if value is not False}
    if (config is not None) + (earlier is not None) + from_head_node != 1:
        raise click.UsageError("give one of CONFIG, --from ID and --from-head-node")
    if earlier is not None:
        return target.client.send(target.client.request_from(earlier, cluster=cluster, **given)).id
    given = {name: value for name, value in given.items() if value is not None}
    files = {"config": open_config(config)} if config is not None else _left_on_head_node(target)
    return target.client.submit(cluster=target.named_cluster(cluster), **files | given).id


def _left_on_head_node(target: Target) -> dict[str, Any]:
    from slurmroll import dialects
    from slurmroll.cluster.files import LocalFiles
    from slurmroll.cluster.interface import content_of

    def read(path: str) -> str | None:
        return content_of(LocalFiles().read(path))

    # They are there because CloudFormation has made the resources.
    return {**dialects.head_node_submission(target.required_site(), read), "provisioned": True}


@click.command()
@click.option("--to", type=int, metavar="N", help="By default the one before the live one.")
@options.cluster
@_consent_options
@_queueing_options
@_followed
def rollback(target: Target, to: int | None, cluster: str | None, **fields: Any) -> str:
    """Apply an earlier revision again, as a new one."""
    return target.client.rollback(target.named_or_only_cluster(cluster), to, **fields).id


@click.command()
@options.update_id
@click.option("--step", metavar="NAME", help="Run this step alone.")
@click.option("--skip", metavar="NAME", multiple=True, help="Pass a step that was done by hand.")
@_followed
def retry(target: Target, update_id: str, step: str | None, skip: tuple[str, ...]) -> str:
    """Plan a failed update again, and run it to the end."""
    return target.client.retry(update_id, step=step, skip=skip).id


@click.command()
@options.update_id
@click.option("--reason", default="", help="Why, for the update's record.")
@_followed
def cancel(target: Target, update_id: str, reason: str) -> str:
    """Stop an update, and undo what it has done."""
    return target.client.cancel(update_id, reason).id
