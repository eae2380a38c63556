"""The forms of a Redis URL."""

import pytest

from slurmroll import Refused, broker
from slurmroll.store.address import Address, Login, without_password


@pytest.mark.parametrize(
    ("url", "for_celery"),
    [
        ("redis://host", "redis://host:6379/0"),
        ("redis://u:p%40%2F@[::1]:7/2", "redis://u:p%40%2F@[::1]:7/2"),
        ("rediss://host/?username=u&password=a%20b&db=3", "rediss://u:a%20b@host:6379/3"),
        ("unix://:p@/run/r.sock?db=1", "redis+socket://:p@/run/r.sock?virtual_host=1"),
        (
            "rediss+sentinel://:p@a,[::1]:7/main/2",
            "sentinel://:p@a:26379/2;sentinel://:p@[::1]:7/2",
        ),
    ],
)
def test_celery_gets_the_same_server_and_login(url, for_celery):
    assert broker.broker_url(url) == for_celery


def test_sentinel_shares_the_login_and_waits_for_a_replica_unless_told_otherwise():
    plain = Address.of("redis+sentinel://u:p@a/main")
    told = Address.of("redis+sentinel://u:p@a/main?sentinel_password=s&replicas=2")

    assert (plain.sentinel_login, plain.replicas) == (Login("u", "p"), 1)
    assert (told.sentinel_login, told.replicas) == (Login(None, "s"), 2)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("sentinel://:secret@a:26379;sentinel://b:26379", "redis+sentinel://"),
        ("redis+sentinel://:secret@a,b", "names its master"),
        ("redis://:secret@a,b", "cannot read"),
        ("redis://:secret/more@host", "cannot read"),
        ("redis://:secret@host:99999", "cannot read"),
        ("redis://:secret@host/first", "cannot read"),
        ("redis://:secret@host?replicas=-1", "cannot read"),
        ("unix://run/redis.sock?password=secret", "cannot read"),
        ("redis://:secret@host?ssl_ca_certs=ca.pem", "no other options"),
        ("rediss://:secret@host?ssl%5Fcert_reqs=none", "always verified"),
        ("rediss+sentinel://:secret@a/main?ssl_check_hostname=false", "always verified"),
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(url, words):
    with pytest.raises(Refused) as refusal:
        Address.of(url)

    assert words in str(refusal.value) and "secret" not in str(refusal.value)


def test_no_password_of_any_kind_is_shown():
    url = "rediss+sentinel://u:secret@a/main?sentinel_password=x@secret&ssl_password=secret"

    assert without_password(url) == "rediss+sentinel://a/main?sentinel_password=&ssl_password="
    assert "secret" not in repr(Address.of(url))
