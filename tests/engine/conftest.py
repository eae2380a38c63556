import pytest

from tests.engine.plain import PlainEngine, etc


@pytest.fixture
def make_plain(tmp_path_factory, redis_url):
    def make(distribution="ssh", start=etc(), **options):  # noqa: B008 - never changed
        directory = tmp_path_factory.mktemp("plain")
        return PlainEngine(directory, redis_url, start, distribution, **options)

    return make
