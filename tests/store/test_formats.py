"""What was stored in any released format opens whole."""

import json
from itertools import product

import pytest

from slurmroll import Refused
from slurmroll.health import database
from slurmroll.journal import journal as journal_module
from slurmroll.journal.journal import Journal
from slurmroll.planner import behind
from slurmroll.rollout import repairs
from slurmroll.store import keys
from slurmroll.store.connection import connect
from slurmroll.store.records import Records
from tests.store import sample
from tests.store.lives import LIVES

VERSIONS = range(1, max(keys.FORMAT, journal_module.FORMAT) + 1)
each_sample = pytest.mark.parametrize(("version", "life"), list(product(VERSIONS, LIVES)))


def is_within(saved, read):
    """A later release may add fields, and may drop none."""
    if isinstance(saved, dict):
        return all(key in read and is_within(value, read[key]) for key, value in saved.items())
    if isinstance(saved, list):
        return len(saved) == len(read) and all(map(is_within, saved, read))
    return saved == read


def holds(model, stored):
    return is_within(json.loads(stored), json.loads(model.model_dump_json()))


@each_sample
def test_every_record_opens_whole(redis_url, tmp_path, version, life):
    redis = connect(redis_url)

    saved = sample.load(version, life, redis, tmp_path)

    assert saved["statuses"] and is_within(saved, sample.answers(redis_url))
    records = Records(redis, "lab")
    for status in saved["statuses"]:
        stored = redis.hgetall(keys.Keys.of("lab").update(status["id"]))
        assert holds(records.get(status["id"]), stored["record"])
        assert holds(records.request(status["id"]), stored["request"])


@each_sample
def test_the_journal_opens_whole(redis_url, tmp_path, version, life):
    saved = sample.load(version, life, connect(redis_url), tmp_path)
    journal = Journal(tmp_path / "state")

    assert journal.initialise("lab")
    opened = {
        "window.json": journal.window(),
        "behind.json": behind.stored(journal),
        "repairs.json": repairs.ledger(journal),
        "repairs-wanted.json": repairs.Wanted(repairs=repairs.wanted(journal)),
        **{f"leftovers/{left.update_id}.{left.run}.json": left for left in journal.leftovers()},
        **{f"rollouts/{name}.json": journal.rollout(name) for name in journal.rollout_ids()},
        **{f"revisions/{n}.json": journal.revision(n) for n in journal.revision_numbers()},
        **{f"attempts/{name}.json": journal.attempt(name) for name in journal.attempt_ids()},
        **{f"notes/{name}.json": journal.notes(name) for name in journal.attempt_ids()},
    }
    for path in set(journal.directory.rglob("*.json")) - {journal.directory / "journal.json"}:
        read = json.dumps(
            opened[str(path.relative_to(journal.directory))].model_dump(), default=str
        )
        assert is_within(json.loads(path.read_text()), json.loads(read)), path
    with database.opened(journal.directory / sample.HEALTH) as health:
        nodes = [json.loads(record.model_dump_json()) for record in health.all_records()]
    assert is_within(saved["health"], sorted(nodes, key=lambda node: node["node"]))


def test_the_samples_hold_each_kind_of_thing():
    samples = [json.loads(sample.path_of(keys.FORMAT, life).read_text()) for life in LIVES]

    files = {name.partition("/")[0] for each in samples for name in each["journal"]}
    assert files >= {"attempts", "leftovers", "notes", "revisions", "rollouts"}
    assert files >= {"behind.json", "repairs.json", "repairs-wanted.json", "window.json"}
    for kind in samples[0]["answers"]:
        assert any(each["answers"][kind] for each in samples), kind
    states = {status["state"] for each in samples for status in each["answers"]["statuses"]}
    assert states >= {"queued", "running", "waiting", "succeeded", "failed", "refused"}


def test_a_later_format_is_refused_by_name(engine):
    update = engine.submit("Scheduling: {")
    header = engine.site.state_dir / "journal.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 99}))
    engine.redis.set(keys.Keys.of("lab").format, 99)

    with pytest.raises(Refused, match="format 99"):
        update.status()
    with pytest.raises(Refused, match="format 99"):
        engine.start_worker()
