from contextlib import ExitStack

import pytest

from tests.clustermgtd.fleet import Fleet
from tests.support.aws import moto_in


@pytest.fixture
def make_fleet(make_lab):
    def make(config=None):
        # The daemon gives scontrol an InstanceId, which Slurm 22.05 does not know.
        lab = make_lab(config, slurm="24.11")
        fleet = Fleet(lab, stack.enter_context(moto_in(lab)))
        stack.callback(lambda: print(fleet.log()[-6000:]))
        fleet.take_over()
        return fleet

    with ExitStack() as stack:
        yield make
