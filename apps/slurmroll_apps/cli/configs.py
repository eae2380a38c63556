"""Reading the CONFIG argument and its side inputs."""

from slurmroll import dialects
from slurmroll.configs import read_files
from slurmroll.documents import read_document
from slurmroll.revision import Document, Inputs


def read_config(path: str) -> Document:
    return read_document(path)


def read_inputs(config: str, **side_inputs: str | None) -> Inputs:
    """Offline: no host is asked for facts."""
    return dialects.inputs_from(**read_files({"config": config, **side_inputs}))
