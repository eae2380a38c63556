"""What was stored in any released format opens whole."""

import json

import pytest

from slurmroll import Client, Refused
from slurmroll.journal import journal as journal_module
from slurmroll.journal.journal import Journal
from slurmroll.store import keys
from slurmroll.store.connection import connect
from slurmroll.store.records import Records
from tests.store import sample

VERSIONS = range(1, max(keys.FORMAT, journal_module.FORMAT) + 1)


def is_within(saved, read):
    """A later release may add fields, and may drop none."""
    if isinstance(saved, dict):
        return all(key in read and is_within(value, read[key]) for key, value in saved.items())
    if isinstance(saved, list):
        return len(saved) == len(read) and all(map(is_within, saved, read))
    return saved == read


@pytest.mark.parametrize("version", VERSIONS)
def test_every_record_opens_whole(redis_url, tmp_path, version):
    redis, client = connect(redis_url), Client(redis_url)

    saved = sample.load(version, redis, tmp_path)

    assert {status["state"] for status in saved} >= {"queued", "running", "waiting", "failed"}
    assert is_within(saved, [status.model_dump(mode="json") for status in client.updates()])
    records = Records(redis, "lab")
    for status in saved:
        assert records.get(status["id"]).state == status["state"]
        assert records.request(status["id"]).config.text and client.logs(status["id"])
    assert client.plan_of("rolling").nodes.replaced
    assert [entry.update_id for entry in client.history("lab")] == [None, "applied", "rolling"]
    assert "/apps" in client.show("lab", 1).config.text


@pytest.mark.parametrize("version", VERSIONS)
def test_the_journal_opens_whole(redis_url, tmp_path, version):
    sample.load(version, connect(redis_url), tmp_path)
    journal = Journal(tmp_path / "state")

    assert journal.initialise("lab")
    opened = {
        "window.json": journal.window(),
        "leftovers/needs-attention.1.json": journal.leftovers()[0],
        "rollouts/rolling.json": journal.rollout("rolling"),
        **{f"revisions/{n}.json": journal.revision(n) for n in journal.revision_numbers()},
        **{f"attempts/{name}.json": journal.attempt(name) for name in journal.attempt_ids()},
        **{f"notes/{name}.json": journal.notes(name) for name in journal.attempt_ids()},
    }
    assert len(opened) + 1 == len(list(journal.directory.rglob("*.json")))
    for name, value in opened.items():
        read = json.loads(json.dumps(value.model_dump(), default=str))
        assert is_within(json.loads((journal.directory / name).read_text()), read), name


def test_a_later_format_is_refused_by_name(engine):
    update = engine.submit("Scheduling: {")
    header = engine.site.state_dir / "journal.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 99}))
    engine.redis.set(keys.Keys.of("lab").format, 99)

    with pytest.raises(Refused, match="format 99"):
        update.status()
    with pytest.raises(Refused, match="format 99"):
        engine.start_worker()
