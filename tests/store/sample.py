"""A saved copy of Redis and the journal, with an update in each kind of state.

    python -m tests.store.sample    # writes the sample of the current format

A released format's sample is never written again.
"""

import getpass
import json
import socket
import tempfile
from pathlib import Path

from slurmroll.store import keys
from slurmroll_apps.private_redis import PrivateRedis
from tests.engine.mishaps import block_the_undo
from tests.support.changes import DRAINING, GROWN, ebs, states, with_efs, with_image, with_storage
from tests.support.engine import Engine
from tests.support.invariants import contents_of
from tests.support.lab import queue

ROOT = "/HEAD"


def path_of(version):
    return Path(__file__).with_name(f"format-{version}.json")


def load(version, redis, root):
    """Fills Redis and the head node's directory. Returns the statuses as they were saved."""
    sample = json.loads(path_of(version).read_text().replace(ROOT, str(root)))
    writers = {
        "string": redis.set,
        "hash": lambda key, fields: redis.hset(key, mapping=fields),
        "list": lambda key, items: redis.rpush(key, *items),
        "set": lambda key, members: redis.sadd(key, *members),
        "zset": lambda key, scored: redis.zadd(key, dict(scored)),
        "stream": lambda key, entries: [redis.xadd(key, fields, id) for id, fields in entries],
    }
    for key, (kind, value) in sample["redis"].items():
        writers[kind](key, value)
    for name, text in sample["journal"].items():
        (root / "state" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "state" / name).write_text(text)
    return sample["statuses"]


def _live_a_little(engine):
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
    running = engine.submit(config, id="running", now=True, provisioned=True)
    engine.run_until(lambda: states(running.status())["generate-configs"] == "succeeded")
    engine.submit(GROWN, id="queued")


def main():
    with tempfile.TemporaryDirectory() as name, PrivateRedis(Path(name) / "redis") as redis:
        root = Path(name) / "head"
        engine = Engine(root, redis.url)
        _live_a_little(engine)
        state_dir = engine.site.state_dir
        sample = {
            "redis": contents_of(engine.redis),
            "journal": {
                str(path.relative_to(state_dir)): path.read_text()
                for path in sorted(state_dir.rglob("*.json"))
            },
            "statuses": [status.model_dump(mode="json") for status in engine.client.updates()],
        }
    host = socket.gethostname()
    text = json.dumps(sample, indent=1, sort_keys=True).replace(str(root), ROOT)
    text = text.replace(f"{getpass.getuser()}@{host}", "root@head").replace(f'"{host}/', '"head/')
    path_of(keys.FORMAT).write_text(f"{text}\n")


if __name__ == "__main__":
    main()
