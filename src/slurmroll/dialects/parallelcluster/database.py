"""The address of the accounting database."""

import re

DEFAULT_PORT = 3306

_URI = re.compile(r"(?:([A-Za-z0-9_.-]+)|\[([0-9A-Fa-f:]+)\])(?::([0-9]{1,5}))?")


def split_uri(uri: str) -> tuple[str, int | None]:
    """Host and port. Raises `ValueError` with the reason."""
    if "://" in uri:
        raise ValueError("must be host[:port], without a scheme")
    match = _URI.fullmatch(uri)
    if not match:
        raise ValueError("must be host[:port]")
    port = None if match[3] is None else int(match[3])
    if port is not None and not 0 < port < 65536:
        raise ValueError("must have a port from 1 to 65535")
    return (match[1] or match[2]).lower(), port
