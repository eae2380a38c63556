"""What `init --install` does to a site file that is there already."""

import stat

import pytest

from slurmroll.errors import Refused
from slurmroll.site.load import load_site
from slurmroll_apps.install.site_file import PRIVATE_REDIS, keep_site_file


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("SLURMROLL_REDIS_URL", raising=False)
    return tmp_path / "site.yaml"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("cluster: lab\n# redis_url: x\nrehearsal: no # mine\n", "utf-8"),
        ("cluster: lab\nredis_url:\nrehearsal: no # mine\n", "utf-8"),
        ("cluster: lab\nrehearsal: no # mine", "utf-8-sig"),
        ("cluster: lab\r\nrehearsal: no # mine\r\n", "utf-16"),
    ],
)
def test_it_gains_its_redis_once_and_keeps_the_rest(path, text, encoding):
    path.write_bytes(text.encode(encoding))

    assert keep_site_file(path, None, None)
    assert not keep_site_file(path, "lab", None)

    assert (load_site(path).redis_url, load_site(path).rehearsal) == (PRIVATE_REDIS, False)
    assert "# mine" in path.read_text()


def test_a_password_closes_it_to_other_users(path):
    path.write_text("cluster: lab\n")
    path.chmod(0o644)

    keep_site_file(path, None, "unix://:secret@/run/redis.sock")

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(Refused, match="another redis_url") as refusal:
        keep_site_file(path, None, "unix:///run/other.sock")
    assert "secret" not in str(refusal.value)


def test_one_that_a_further_line_would_break_is_left_alone(path):
    path.write_text("{cluster: lab}")

    with pytest.raises(Refused, match="set redis_url"):
        keep_site_file(path, None, None)

    assert path.read_text() == "{cluster: lab}"
