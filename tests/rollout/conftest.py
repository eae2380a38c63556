import pytest

from tests.support.rollouts import Verdicts


@pytest.fixture
def check(tmp_path):
    return Verdicts(tmp_path / "check")
