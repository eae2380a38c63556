import pytest

from tests.demo.installed import installed_from_wheel


@pytest.fixture(scope="session")
def venv():
    with installed_from_wheel("[api]") as venv:
        yield venv
