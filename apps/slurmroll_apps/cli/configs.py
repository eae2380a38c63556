"""Reading the CONFIG argument and its side inputs."""

import os
import re

from slurmroll.documents import read_document, refusal
from slurmroll.revision import Document, Inputs

_PARALLELCLUSTER = re.compile(r"""\bScheduling["']?\s*:""")
_OTHER_KINDS = {
    "a slurm.conf": r"^\s*(?i:ClusterName|SlurmctldHost|ControlMachine)\s*=",
    "an Ansible inventory": r"""^\[[\w:.-]+\]\s*$|\b(hosts|children|hostvars)["']?\s*:""",
}


def read_config(path: str) -> Document:
    """Read once, so that it may be a pipe."""
    if os.path.isdir(path):  # noqa: PTH112 - Path would take "" for this folder
        is_slurm = os.access(f"{path}/slurm.conf", os.F_OK)
        raise _unsupported(path, "a Slurm etc directory" if is_slurm else "a directory")
    document = read_document(path)
    if not _PARALLELCLUSTER.search(document.text):
        for kind, pattern in _OTHER_KINDS.items():
            if any(re.search(pattern, line) for line in document.text.splitlines()):
                raise _unsupported(path, kind)
    return document


def read_inputs(config: str, instance_types: str | None, storage_data: str | None) -> Inputs:
    return Inputs(
        config=read_config(config),
        instance_types=None if instance_types is None else read_document(instance_types),
        storage_data=None if storage_data is None else read_document(storage_data),
    )


def _unsupported(path: str, kind: str) -> Exception:
    message = f"{kind} is not supported yet as CONFIG; give a ParallelCluster YAML file"
    return refusal(path, None, "unsupported_input", message)
