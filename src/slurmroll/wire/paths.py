"""The API's paths, and the names that go into them."""

from collections.abc import Mapping
from urllib.parse import quote

from slurmroll.errors import Refused
from slurmroll.unknown import unknown_update

PREFIX = "/v1"
STATUS = "/updates/{update_id}"


def filled(path: str, parts: Mapping[str, object]) -> str:
    """A name that cannot stand in a path is the name of nothing."""
    texts = {name: str(value) for name, value in parts.items()}
    for name, text in texts.items():
        if text in ("", ".", "..") or "/" in text or not text.isprintable():
            if name == "update_id":
                raise unknown_update(text)
            raise Refused(f"unknown_{name}", f"no {name} is named {text!r}")
    return path.format_map({name: quote(text) for name, text in texts.items()})
