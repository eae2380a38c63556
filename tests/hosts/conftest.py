import tempfile

import pytest

from tests.support.hosts import make_hosts  # noqa: F401


@pytest.fixture(scope="module")
def short_dir():
    """pytest's own directories are too deep for SSH's sockets."""
    with tempfile.TemporaryDirectory(prefix="ssh-") as name:
        yield name
