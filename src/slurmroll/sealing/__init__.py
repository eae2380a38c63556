"""Inline secrets. In any text, a token stands for one.

Reading a configuration turns each secret into `{secret:BASE64}`, which hides nothing. Before a
request leaves the client that becomes `{sealed:BASE64}`, a box that only the worker can open.
"""

import re
from base64 import urlsafe_b64encode

TOKEN = re.compile(r"\{(secret|sealed):([A-Za-z0-9_=-]*)\}")

_ASSIGNED = r"""[ \t]*=[ \t]*)("[^"\n]*"(?!\S)|(?:\\\r?\n|\S)+)"""
# Also in comments, where old passwords are often left.
_LIKELY = re.compile(rf"((?:pass|passw(?:or)?d|secret|token){_ASSIGNED}", re.IGNORECASE)
_CERTAIN = re.compile(rf"(\b(?:Storage|JobComp)Pass{_ASSIGNED}", re.IGNORECASE)
_IN_URL = re.compile(r"(://[^\s:/@]{1,200}:)([^\s/@]+)(?=@)")


def token(kind: str, data: bytes) -> str:
    return f"{{{kind}:{urlsafe_b64encode(data).decode()}}}"


def marked(secret: str) -> str:
    return token("secret", secret.encode())


def with_passwords_marked(text: str) -> str:
    def mark(match: re.Match[str]) -> str:
        return match[0] if TOKEN.fullmatch(match[2]) else match[1] + marked(match[2])

    return _IN_URL.sub(mark, _LIKELY.sub(mark, text))


def has_clear_password(text: str) -> bool:
    values = (match[2].strip('"') for match in _CERTAIN.finditer(text))
    return any(value and not TOKEN.fullmatch(value) for value in values)


def without_secrets(text: str) -> str:
    """The same for any secrets in the same places."""
    return TOKEN.sub("********", text)
