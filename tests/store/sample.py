"""Saved copies of Redis and the journal, with what the client read from them at the time.

    python -m tests.store.sample    # writes the samples of the current format

A released format's samples are never written again.
"""

import getpass
import json
import socket
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from pydantic_core import to_jsonable_python

from slurmroll import Client
from slurmroll.store import keys
from slurmroll_apps.api.tokens import Tokens
from slurmroll_apps.private_redis import PrivateRedis
from tests.store.lives import LIVES
from tests.support.invariants import contents_of

ROOT = "/HEAD"
HEALTH = "health.sqlite"


def path_of(version, life):
    return Path(__file__).with_name("samples") / f"{version}-{life}.json"


def load(version, life, redis, root):
    """Fills Redis and the head node's directory. Returns the answers as they were saved."""
    sample = json.loads(path_of(version, life).read_text().replace(ROOT, str(root)))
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
    with closing(sqlite3.connect(root / "state" / HEALTH)) as database:
        database.executescript("\n".join(sample["health"]))
    return sample["answers"]


def answers(url):
    client = Client(url)
    statuses, history = client.updates(), client.history("lab")
    found = {
        "statuses": statuses,
        "plans": [plan for status in statuses if (plan := client.plan_of(status.id))],
        "logs": [line for status in statuses for line in client.logs(status.id)],
        "history": history,
        "inputs": [client.show("lab", entry.revision) for entry in history if entry.update_id],
        "health": client.health("lab").nodes,
        "tokens": Tokens(url).all(),
    }
    return to_jsonable_python(found)


def _saved(life):
    with tempfile.TemporaryDirectory() as name, PrivateRedis(Path(name) / "redis") as redis:
        root = Path(name) / "head"
        engine = LIVES[life](root, redis.url)
        state_dir = engine.site.state_dir
        with closing(sqlite3.connect(state_dir / HEALTH)) as database:
            sample = {
                "redis": contents_of(engine.redis),
                "journal": {
                    str(path.relative_to(state_dir)): path.read_text()
                    for path in sorted(state_dir.rglob("*.json"))
                },
                "health": list(database.iterdump()),
                "answers": answers(redis.url),
            }
    host = socket.gethostname()
    text = json.dumps(sample, indent=1, sort_keys=True).replace(str(root), ROOT)
    return text.replace(f"{getpass.getuser()}@{host}", "root@head").replace(f'"{host}/', '"head/')


if __name__ == "__main__":
    for life in LIVES:
        path_of(keys.FORMAT, life).write_text(f"{_saved(life)}\n")
