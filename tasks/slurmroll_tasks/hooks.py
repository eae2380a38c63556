"""Runs the site's own programs, each with one JSON object on its standard input."""

import json
import os
from collections.abc import Sequence

from slurmroll.cluster.commands import Runner
from slurmroll.documents.yaml_reader import read_yaml
from slurmroll.errors import Fault, PassingFault
from slurmroll.journal.lock import held_descriptors
from slurmroll.revision import Document
from slurmroll_tasks.update import Update


def run_hook(
    update: Update,
    argv: Sequence[str],
    old: Document | None,
    new: Document | None,
    **fields: object,
) -> None:
    configs = {"old": old and read_yaml(old).data, "new": new and read_yaml(new).data}
    message = {"cluster": update.site.cluster, "update_id": update.id, **fields, **configs}
    runner = Runner(update.site.timing.hook, held_descriptors)
    result = runner.run(argv, stdin=json.dumps(message).encode(), leaves_daemons=True)
    if not result.ok:
        raise result.fault(
            PassingFault if result.status == os.EX_TEMPFAIL else Fault, "hook_failed"
        )
