"""Inline secrets. In any text, a token stands for one.

Reading a configuration turns each secret into `{secret:BASE64}`, which hides nothing. Before a
request leaves the client that becomes `{sealed:BASE64}`, a box that only the worker can open.
"""

import re
from base64 import urlsafe_b64encode

TOKEN = re.compile(r"\{(secret|sealed(?=:[^}]{64})):([A-Za-z0-9_=-]*)\}")
MASK = "********"

_BOX = r"\{sealed:[A-Za-z0-9_=-]{64,}\}"
_CONTINUED = r"\\[ \t\r]*\n"
_GAP = rf"(?:[ \t]|{_CONTINUED})*+"
_QUOTED = rf""""(?:{_CONTINUED}|[^"\n])*+"(?![^\s#])|'[^'\n]*'(?!\S)"""
_VALUE = rf"{_QUOTED}|(?:{_CONTINUED}|\S)++"
# These hold in comments too, where old passwords are often left.
_TELLING = r"(?i:pass|passw(?:or)?d|secret|token|(?:api|access|secret)_?key)"
# A quote at the end closes a longer text, as in `Reason="needs token=1"`.
_LIKELY = rf"""({_TELLING}{_GAP}={_GAP})({_QUOTED}|(?:{_CONTINUED}|[^\s"]|"(?=\S))++)"""
_IN_YAML = rf"""((?m:^)[ \t]*+["']?[\w-]{{0,80}}{_TELLING}["']?:[ \t]++)([^\r\n]++)"""
_IN_URL = r"(://[^\s:/@]{1,200}:)([^\s/@]{1,200})(?=@)"
_KEY = rf"[\w.]++{_GAP}={_GAP}"
_WHAT_MAY_FOLLOW = rf"(?:{_KEY}(?:{_VALUE}){_GAP}){{0,20}}+(?:[#\r\n]|\Z|{_KEY}\S)"
_WITH_COMMENT = r"""(?:[^\s#\\"]|\\.)*+#[^\r\n]*"""
# What follows one of Slurm's passwords and is no setting is the rest of it, lacking quotes.
_SLURMS = (
    rf"((?i:(?:Storage|JobComp|InfluxDB)Pass){_GAP}={_GAP})({_BOX}(?=#)|{_WITH_COMMENT}|{_VALUE})"
    rf"(?:({_GAP})(?!{_WHAT_MAY_FOLLOW})((?:{_CONTINUED}|[^\r\n])++))?"
)
_MARKABLE = re.compile("|".join([TOKEN.pattern, _SLURMS, _LIKELY, _IN_YAML, _IN_URL]))
_SIGNS = ("pass", "secret", "token", "key", "://")  # one is in all that `_MARKABLE` changes
_SEALED = re.compile(_BOX)
_CERTAIN = re.compile(rf"(\b(?:Storage|JobComp)Pass{_GAP}={_GAP})({_VALUE})", re.IGNORECASE)
_KEY_NAME = re.compile(r".*\.(key|jwks|keytab)")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----")


def token(kind: str, data: bytes) -> str:
    return f"{{{kind}:{urlsafe_b64encode(data).decode()}}}"


def marked(secret: str) -> str:
    return token("secret", secret.encode(errors="surrogateescape"))


def with_passwords_marked(text: str) -> str:
    """For text as its author wrote it. Opening the result gives it back, but for sealed boxes."""

    def mark(match: re.Match[str]) -> str:
        if (found := TOKEN.fullmatch(match[0])) and found[1] == "sealed":
            return match[0]
        if found:
            return marked(match[0])
        parts = [group for group in match.groups()[2:] if group is not None]
        return "".join(
            before + (value if _SEALED.fullmatch(value.strip('"')) else marked(value))
            for before, value in zip(parts[::2], parts[1::2], strict=True)
        )

    folded = text.casefold()
    return _MARKABLE.sub(mark, text) if any(sign in folded for sign in _SIGNS) else text


def has_clear_password(text: str) -> bool:
    values = (match[2].strip('"') for match in _CERTAIN.finditer(text))
    return any(value and not TOKEN.fullmatch(value) for value in values)


def is_clear_key(name: str, text: str) -> bool:
    """Whether a whole file is a secret, and has no token in its place."""
    is_key = _KEY_NAME.fullmatch(name) or _PRIVATE_KEY.search(text)
    return bool(text and is_key and not TOKEN.fullmatch(text))


def without_secrets(text: str) -> str:
    """The same for any secrets in the same places."""
    return TOKEN.sub(MASK, text)


def without_boxes(text: str) -> str:
    """For comparing without the key: no two boxes are alike, even for one secret."""
    return _SEALED.sub(MASK, text)
