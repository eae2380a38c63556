"""Bearer tokens and the console's sessions. Redis holds only their hashes."""

import hashlib
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from pydantic import TypeAdapter, ValidationError

from slurmroll.client.access import Grant, Scope
from slurmroll.errors import Refused
from slurmroll.site.model import ClusterName
from slurmroll.store.connection import Connection, connect, reaching
from slurmroll.updates.status import utc_now

# Not under `slurmroll.` or `slurmroll:`, of which a cluster's Redis user may write a part.
KEY_PREFIX = "slurmroll-api:"
SESSION_LENGTH = timedelta(hours=12)

_TOKENS = f"{KEY_PREFIX}tokens"  # hash: a secret's digest -> its Token
_NAME = r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}"


class Token(Grant):
    created_at: datetime


class Tokens:
    def __init__(self, url: str) -> None:
        self._url = url
        self._connection = connect(url)

    def create(self, name: str, scopes: Sequence[str], clusters: Sequence[str] | None) -> str:
        """Returns the secret, which cannot be had again."""
        if not re.fullmatch(_NAME, name):
            raise Refused("bad_token_name", "a token's name is up to 64 letters, digits and ._@-")
        token = Token(
            name=name,
            scopes=tuple(scope for scope in Scope if scope in scopes),
            clusters=None if clusters is None else tuple(sorted(set(map(_cluster, clusters)))),
            created_at=utc_now(),
        )
        secret = f"slurmroll_{secrets.token_hex(32)}"

        def add(batch: Connection) -> None:
            if any(other.name == name for other in _stored(batch).values()):
                raise Refused("token_exists", f"a token is named {name} already; revoke it first")
            batch.multi()
            batch.hset(_TOKENS, digest(secret), token.model_dump_json())

        with self.redis() as redis:
            redis.transaction(add, _TOKENS)
        return secret

    def all(self) -> list[Token]:
        with self.redis() as redis:
            return sorted(_stored(redis).values(), key=lambda token: token.name)

    def revoke(self, name: str) -> None:
        with self.redis() as redis:
            if not (keys := [key for key, token in _stored(redis).items() if token.name == name]):
                message = f"no token is named {name!r}; see: slurmroll token list"
                raise Refused("unknown_token", message)
            redis.hdel(_TOKENS, *keys)

    def find(self, secret: str) -> Token | None:
        return self._by_digest(digest(secret))

    def open_session(self, secret: str) -> str:
        """Returns what the browser keeps in place of the token. It ends with the token."""
        session = secrets.token_hex(32)
        with self.redis() as redis:
            redis.set(_session_key(session), digest(secret), ex=SESSION_LENGTH)
        return session

    def find_by_session(self, session: str) -> Token | None:
        with self.redis() as redis:
            key = redis.get(_session_key(session))
        return self._by_digest(key) if key else None

    def close_session(self, session: str) -> None:
        with self.redis() as redis:
            redis.delete(_session_key(session))

    @contextmanager
    def redis(self) -> Iterator[Connection]:
        with reaching(self._url):
            yield self._connection

    def _by_digest(self, key: str) -> Token | None:
        with self.redis() as redis:
            text = redis.hget(_TOKENS, key)
        return Token.model_validate_json(text) if text else None


def digest(secret: str) -> str:
    """A quick hash is enough: every secret here is 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _session_key(session: str) -> str:
    return f"{KEY_PREFIX}session:{digest(session)}"


def _stored(redis: Connection) -> dict[str, Token]:
    return {key: Token.model_validate_json(text) for key, text in redis.hgetall(_TOKENS).items()}


def _cluster(name: str) -> str:
    try:
        return TypeAdapter[str](ClusterName).validate_python(name)
    except ValidationError:
        raise Refused("bad_cluster_name", f"no cluster can be named {name!r}") from None
