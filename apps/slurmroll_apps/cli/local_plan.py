"""Planning on the controller itself, with no Redis and no worker."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from slurmroll.client import build_request
from slurmroll.configs import File
from slurmroll.errors import Refused
from slurmroll.head_node import HeadNode
from slurmroll.planner.model import Plan
from slurmroll.revision import Document
from slurmroll.site.discovery import completed
from slurmroll.site.inspection import inspect_head_node
from slurmroll.site.model import Site
from slurmroll_apps.cli.output import Line, emit
from slurmroll_apps.cli.target import Target
from slurmroll_tasks.preview import preview


def plan_here(
    target: Target, config: File, cluster: str | None, fields: Mapping[str, object]
) -> Plan:
    site = completed(target.site or inspect_head_node(cluster))
    if cluster not in (None, site.cluster):
        message = f"{target.site_file} describes the cluster {site.cluster}, not {cluster}"
        raise Refused("unknown_cluster", message)
    with _with_readable_state(site) as readable:
        head = HeadNode.open(readable)

        def earlier_facts() -> Document | None:
            live = head.journal.current()
            return live.inputs.facts if live and live.inputs else None

        return preview(
            head, build_request(earlier_facts, config=config, cluster=site.cluster, **fields)
        )


@contextmanager
def _with_readable_state(site: Site) -> Iterator[Site]:
    if site.simulator or os.access(site.state_dir, os.R_OK | os.X_OK):
        yield site
        return
    if os.access(site.state_dir, os.F_OK):
        note = f"cannot read {site.state_dir}, so this plan knows nothing of earlier revisions"
        emit([Line(f"slurmroll: {note}", "yellow")], err=True)
    with TemporaryDirectory(prefix="slurmroll-") as directory:
        yield site.model_copy(update={"state_dir": Path(directory)})
