import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from slurmroll_apps.private_redis import PrivateRedis
from tests.support.aws import moto  # noqa: F401
from tests.support.engine import Engine
from tests.support.lab import make_lab  # noqa: F401
from tests.support.stack import Stack

# No test, and no process that one starts, may reach AWS or its metadata service.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure under CI: {report.longrepr}"
    return report


@pytest.fixture
def private_redis():
    # pytest's own directories are too deep for a socket.
    directory = Path(tempfile.mkdtemp(prefix="redis-"))
    with PrivateRedis(directory, appendfsync="no") as redis:
        yield redis
        redis.kill()
    shutil.rmtree(directory)


@pytest.fixture
def redis_url(private_redis):
    return private_redis.url


@pytest.fixture
def make_stack(tmp_path_factory, private_redis):
    """Real Redis and a real worker. Takes the options of `Stack.simulated`, or `lab=`."""

    def make(*args, lab=None, **options):
        directory = tmp_path_factory.mktemp("stack")
        if lab:
            return stacks.enter_context(Stack.on_lab(directory, private_redis, lab, **options))
        return stacks.enter_context(Stack.simulated(directory, private_redis, *args, **options))

    with ExitStack() as stacks:
        yield make


@pytest.fixture
def stack(make_stack):
    return make_stack()


@pytest.fixture
def make_engine(tmp_path_factory, redis_url):
    return lambda *args, **site: Engine(tmp_path_factory.mktemp("engine"), redis_url, *args, **site)


@pytest.fixture
def engine(make_engine):
    return make_engine()
