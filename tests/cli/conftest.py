import os
from subprocess import CompletedProcess

import pytest

from slurmroll_apps.cli import main


@pytest.fixture
def run(capsys, monkeypatch):
    """The command in this process, which saves the start of an interpreter."""
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)

    def run(*args):
        code = main([str(arg) for arg in args])
        return CompletedProcess(args, code, *capsys.readouterr())

    return run


@pytest.fixture
def cli(stack, run, monkeypatch):
    """Like `run`, with Redis named by the environment and no site file."""
    monkeypatch.setenv("SLURMROLL_REDIS_URL", stack.url)
    return run
