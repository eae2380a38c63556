import pytest

from tests.simulator.bench import build


@pytest.fixture(params=["22.05", "24.11"])
def slurm(request, tmp_path):
    """Each version, without clustermgtd."""
    return build(tmp_path, version=request.param, managed=False)


@pytest.fixture
def sim(tmp_path):
    return build(tmp_path)
