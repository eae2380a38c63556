import pytest

from tests.support.sabotage import Sabotage


@pytest.fixture
def sabotage(tmp_path):
    return Sabotage(tmp_path)


@pytest.fixture
def make_real(make_lab, make_stack, sabotage):
    """Real Slurm, Redis and worker. `lab` holds the options of `Lab`, and the rest the site's."""

    def make(config=None, lab=(), **site):
        running = make_lab(config, **dict(lab))
        return make_stack(lab=running, slurm={"bin_dir": sabotage.bin_dir}, **site)

    return make


@pytest.fixture
def real(make_real):
    return make_real()
