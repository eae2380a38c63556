"""Short histories that leave each kind of stored thing behind."""

import json

from slurmroll.revision import Inventory
from slurmroll_apps.api.tokens import Tokens
from tests.dialects.inventories import FACTS, NODES
from tests.engine.mishaps import block_the_undo
from tests.engine.plain import PlainEngine, etc, with_key
from tests.health.conftest import Ward
from tests.health.samples import dead_card, generic
from tests.support.changes import DRAINING, GROWN, ebs, states, with_efs, with_image, with_storage
from tests.support.engine import Engine
from tests.support.lab import cluster_config, queue


def updates(root, url):
    """An update in each kind of state."""
    engine = Engine(root, url)
    engine.sim.admin.create_volume("vol-0000000000000000a")
    engine.apply(with_storage(DRAINING, ebs("/apps", "vol-0000000000000000a")), id="applied")
    engine.finish_rollouts()
    engine.sim.submit_job("q", nodes="q-st-cr-2")
    engine.apply(with_image("DRAIN"), id="rolling", provisioned=True)
    engine.run_for(200)
    engine.apply("Scheduling: {", id="refused")
    engine.waiting(with_image("DRAIN", static=1), id="waiting")
    engine.sim.faults.fail("clustermgtd.stop", passing=False)
    engine.apply(with_image("DRAIN", dynamic=3), id="restored")
    block_the_undo(engine, with_image("DRAIN", queue("extra", static=0)), id="needs-attention")
    config = with_efs(with_image("DRAIN", queue("extra", static=0), dynamic=3), "/data")
    _stop_halfway(engine, engine.submit(config, id="running", now=True, provisioned=True))
    engine.submit(GROWN, id="queued")
    Tokens(url).create("portal", ["submit"], ["lab"])
    return engine


def repairs(root, url):
    """A paced rollout and a repair, each with a node that waits for its job."""
    engine = Ward(root, url, cluster_config(queue(static=4)), health={"mode": "repair"})
    engine.run_for(20)
    for number in range(1, 5):
        engine.sim.submit_job("q", nodes=f"q-st-cr-{number}")
    engine.report(dead_card(), generic("q-st-cr-2", "CardSubHealthy"))
    engine.apply(with_image("DRAIN", static=4), id="paced", provisioned=True, max_unavailable=2)
    engine.run_for(30)
    return engine


def hosts(root, url):
    """An inventory that left a host behind, and half of a directory with a secret."""
    engine = PlainEngine(root, url, None, "configless")
    state = str(engine.site.slurm.etc_dir / "state")
    variables = {
        "cluster_name": "lab",
        "nodegroups": [{"name": "batch"}],
        "state_save_location": state,
    }
    evaluated = {
        "variables": {f"openhpc_{name}": value for name, value in variables.items()},
        "hosts": [{"names": ["head"], "control": True}, {"names": NODES, "batch": True}],
        "groups": {"lab_batch": NODES},
    }
    engine.hosts.take_down("n2")
    engine.apply(Inventory(evaluated=json.dumps(evaluated)), facts=FACTS, id="inventory")
    files = with_key(etc(StateSaveLocation=state, SelectType="select/cons_tres", SlurmUser="slurm"))
    _stop_halfway(engine, engine.submit(files, id="directory"))
    return engine


def _stop_halfway(engine, update):
    engine.run_until(lambda: states(update.status())["generate-configs"] == "succeeded")


LIVES = {"updates": updates, "repairs": repairs, "hosts": hosts}
