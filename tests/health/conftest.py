import pytest

from slurmroll.errors import WaitTimedOut
from slurmroll.head_node import HeadNode
from slurmroll.health.keeper import HealthKeeper
from slurmroll.health.settings import HealthSettings
from tests.cli.conftest import run  # noqa: F401
from tests.support.engine import Engine
from tests.support.lab import cluster_config, queue


class Ward(Engine):
    """An engine whose worker reads health reports too."""

    def start_worker(self):
        super().start_worker()
        self.keeper = HealthKeeper(self.head, self.redis, self.runner.identity)

    def turn(self):
        self.runner.board.claim(self.runner.identity)
        return self.keeper.turn() == 0 or super().turn()

    def report(self, *reports, **options):
        receipts = [self.client.report_health(r, cluster="lab", **options) for r in reports]
        self.run_for(1)
        return receipts

    def node(self, name="q-st-cr-1"):
        [node] = self.client.health("lab", name).nodes
        return node

    def deeds(self, name="q-st-cr-1"):
        return [deed.what for deed in self.node(name).history]

    def order(self, operation, *arguments):
        """Nothing reads it while the caller waits."""
        with pytest.raises(WaitTimedOut):
            operation("lab", *arguments, timeout=0)
        self.run_for(40)

    def restart_with(self, **health):
        self.site = self.site.model_copy(update={"health": HealthSettings(**health)})
        self.head = HeadNode.open(self.site, self.sim)
        self.start_worker()


@pytest.fixture
def make_ward(tmp_path_factory, redis_url):
    def make(static=2, dynamic=0, rollout=(), **health):
        config = cluster_config(queue(static=static, dynamic=dynamic))
        site = {
            "rollout": dict(rollout),
            "health": {"mode": "repair", "quiet_period": 100} | health,
        }
        ward = Ward(tmp_path_factory.mktemp("ward"), redis_url, config, **site)
        ward.run_for(20)
        return ward

    return make


@pytest.fixture
def ward(make_ward):
    return make_ward()
