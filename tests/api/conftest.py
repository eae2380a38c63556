import shutil
import tempfile
from pathlib import Path

import pytest

from slurmroll.store.board import Board
from slurmroll_apps.private_redis import PrivateRedis
from tests.api.server import ApiServer
from tests.cli.conftest import run  # noqa: F401
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def shared_stack(tmp_path_factory):
    """The cluster `lab` has a worker. That of `elsewhere` is away."""
    directory = Path(tempfile.mkdtemp(prefix="redis-"))
    with (
        PrivateRedis(directory, appendfsync="no") as redis,
        Stack.simulated(tmp_path_factory.mktemp("stack"), redis) as stack,
    ):
        board = Board(stack.raw_redis(), "elsewhere")
        board.release(board.claim("a worker"))
        yield stack
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def api(shared_stack):
    with ApiServer(shared_stack.url, shared_stack.directory) as server:
        yield server


@pytest.fixture
def stack(shared_stack):
    yield shared_stack
    shared_stack.sim.faults.clear()
    shared_stack.client.resume("lab")


@pytest.fixture
def cli(api, run, monkeypatch):  # noqa: F811
    """Knows the API and a token, and nothing of Redis."""
    monkeypatch.setenv("SLURMROLL_API_URL", api.url)
    monkeypatch.setenv("SLURMROLL_API_TOKEN", api.token())
    return run
