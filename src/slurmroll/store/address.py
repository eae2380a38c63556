"""What a Redis URL says. The store and Celery both connect from this one reading of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from slurmroll.errors import Refused

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password")
_SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")
_OPTIONS = ("db", "username", "password", "replicas")
_SENTINEL_FORM = "redis+sentinel://USER:PASSWORD@HOST:PORT,HOST:PORT/MASTER"


def without_password(url: str) -> str:
    return re.sub(r"(?s)(?<=://).*@", "", re.sub(r"(?<=password=)[^&]*", "", url))


@dataclass(frozen=True)
class Login:
    username: str | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Address:
    socket: str | None
    hosts: tuple[tuple[str, int], ...]  # Redis's own, or the Sentinels'
    master: str | None  # its name among the Sentinels
    db: int
    login: Login
    sentinel_login: Login
    tls: Mapping[str, Any] | None = field(repr=False)  # as redis-py takes them
    replicas: int  # that must have a submission before it is acknowledged

    @classmethod
    def of(cls, url: str) -> Self:
        scheme = url.partition("://")[0]
        if scheme not in _SCHEMES:
            raise _bad(
                "a Redis URL starts with redis://, rediss:// or unix://, or for Sentinel is "
                f"{_SENTINEL_FORM}"
            )
        try:
            return cls._read(scheme, url)
        except ValueError:  # whose text may quote the password
            raise _bad(f"cannot read {without_password(url)} as a URL") from None

    @classmethod
    def _read(cls, scheme: str, url: str) -> Self:
        # By hand, since urlsplit refuses a list of hosts with an IPv6 address in it.
        place, path, text = re.findall(r"(?s)://([^/?]*)([^?]*)\??(.*)", url)[0]
        credentials, _, hosts = place.rpartition("@")
        is_sentinel, is_socket = scheme.endswith("+sentinel"), scheme == "unix"
        names = [] if is_socket else [unquote(name) for name in path.split("/") if name]
        master = names.pop(0) if is_sentinel and names else None
        listed = [] if is_socket else hosts.split(",") if is_sentinel else [hosts]
        addresses = tuple(_host(host, 26379 if is_sentinel else 6379) for host in listed)
        if len(names) > 1 or (is_socket and (hosts or not path)):
            raise ValueError
        if is_sentinel and not master:
            raise _bad(f"a Sentinel URL names its master: {_SENTINEL_FORM}")
        options = _options(scheme, text)
        user, _, password = map(unquote, credentials.partition(":"))
        login = _login(options.get("username", user), options.get("password", password))
        return cls(
            socket=unquote(path) if is_socket else None,
            hosts=addresses,
            master=master,
            db=_count(options.get("db", names[0] if names else "0")),
            login=login,
            sentinel_login=(
                _login(options.get("sentinel_username"), options.get("sentinel_password"))
                if options.keys() & _SENTINEL_OPTIONS
                else login
            ),
            tls=_tls(options) if scheme.startswith("rediss") else None,
            replicas=_count(options.get("replicas", "1" if is_sentinel else "0")),
        )


def _options(scheme: str, query: str) -> dict[str, str]:
    options = dict(parse_qsl(query, keep_blank_values=True))
    known: tuple[str, ...] = _OPTIONS + (_SENTINEL_OPTIONS if scheme.endswith("+sentinel") else ())
    if scheme.startswith("rediss"):
        known += _TLS_OPTIONS
        if options.pop("ssl_cert_reqs", "required") != "required" or (
            options.pop("ssl_check_hostname", "true").lower() != "true"
        ):
            raise _bad("TLS is always verified: name the CA with ssl_ca_certs")
    if options.keys() - known:  # not named, since it may be a piece of an unquoted password
        raise _bad(f"a {scheme}:// URL takes no other options than {', '.join(known)}")
    return options


def _tls(options: Mapping[str, str]) -> dict[str, Any]:
    given = {name: options[name] for name in _TLS_OPTIONS if options.get(name)}
    return given | {"ssl_cert_reqs": "required", "ssl_check_hostname": True}


def _host(text: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{text}")
    if parts.netloc != text or re.search(r"[,;\s]", text):
        raise ValueError
    return parts.hostname or "localhost", parts.port or default_port


def _login(username: str | None, password: str | None) -> Login:
    return Login(username or None, password or None)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError
    return int(text)


def _bad(message: str) -> Refused:
    return Refused("bad_redis_url", message)
