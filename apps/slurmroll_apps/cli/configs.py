"""Reading the CONFIG argument and its side inputs."""

from slurmroll import dialects
from slurmroll.configs import read_files
from slurmroll.revision import Inputs


def as_text(inputs: Inputs) -> str:
    """Each of a directory's files comes under its name."""
    if inputs.directory is None:
        return inputs.config.text
    return "\n".join(f"==> {name} <==\n{text}" for name, text in inputs.directory.files.items())


def read_inputs(config: str, **side_inputs: str | None) -> Inputs:
    """Offline: no host is asked for facts."""
    return dialects.inputs_from(**read_files({"config": config, **side_inputs}))
