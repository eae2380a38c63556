import pytest

from slurmroll.journal import journal as journal_module
from slurmroll.store.records import Records
from tests.engine.crashing import Acts
from tests.engine.plain import PlainEngine, etc
from tests.support.changes import ended


@pytest.fixture
def make_plain(tmp_path_factory, redis_url):
    def make(distribution="ssh", start=etc(), **options):  # noqa: B008 - never changed
        directory = tmp_path_factory.mktemp("plain")
        return PlainEngine(directory, redis_url, start, distribution, **options)

    return make


@pytest.fixture
def acts(monkeypatch):
    acts = Acts()
    for name in ("write_atomically", "remove_durably"):
        monkeypatch.setattr(journal_module, name, acts.around(getattr(journal_module, name)))
    monkeypatch.setattr(Records, "_save", acts.around(Records._save))
    # Thousands of updates, none of which meets a real power cut.
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    return acts


@pytest.fixture
def adopted(make_plain):
    def make(distribution="ssh", start=None, **options):
        engine = make_plain(distribution, start or etc(), **options)
        status = engine.apply(start or etc())
        assert ended(status) == ("succeeded", "unchanged"), status.error
        engine.hosts.round_trips.clear()
        return engine

    return make
