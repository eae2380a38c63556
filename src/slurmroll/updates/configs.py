"""The forms in which a request may carry its configuration, and what none may hold."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from slurmroll.revision import Config, Directory, Document, Inventory
from slurmroll.sealing import TOKEN, has_clear_password, is_clear_key

SECRET_NAME = re.compile(r"(?i)openhpc_munge_key(_b64)?|\w*_password|(Storage|JobComp)Pass")

_FORMS: dict[str, type[Config]] = {"text": Document, "files": Directory, "evaluated": Inventory}
# A comment is searched for the telling names and for URLs, since "password:" may be prose there.
_PASSWORD = re.compile(
    r"""(?im)^[^#\n]*?(?:#[^\n]*?(?=JobCompPass|StoragePass|authtok|://))?"""
    r"""(?:(JobCompPass|StoragePass|passw(?:or)?d|authtok)"""
    r"""["']?[ \t]*(?:=|:(?![\w-]))"""
    r"""(?!\s*["']?(?:\{se(?:cret|aled):|arn:|null\b|["']\s))"""
    r"""|://[^\s:/@]{1,200}:[^\s/@]{1,200}@)"""
)


def holds_password(document: Document) -> bool:
    return _PASSWORD.search(document.text) is not None


def _recognised(value: object) -> object:
    if isinstance(value, str):
        return Document(name="cluster.yaml", text=value)
    if value is None or isinstance(value, Config):
        return value
    if not isinstance(value, dict):
        raise ValueError("must be a file's text, or a mapping of file names to their text")
    for key, form in _FORMS.items():
        if key in value and "slurm.conf" not in value:
            return form.model_validate(value)
    return Directory(files=value)


def _without_clear_secrets(config: Config | None) -> Config | None:
    if isinstance(config, Document) and (found := _PASSWORD.search(config.text)):
        line = config.text.count("\n", 0, found.start()) + 1
        raise ValueError(
            f"{config.name} sets {found[1] or 'a password in a URL'} on line {line}, and requests "
            "are stored in clear: name a secret's ARN, or set it on the head node instead"
        )
    if place := next(_clear_secrets(config), None):
        raise ValueError(
            f"{place[:200]} holds a secret, and requests are stored in clear: "
            "submit it with slurmroll's client, or put what `slurmroll seal` prints in its place"
        )
    return config


def _clear_secrets(config: Config | None) -> Iterator[str]:
    if isinstance(config, Directory):
        files = config.files.items()
        return (
            name for name, text in files if is_clear_key(name, text) or has_clear_password(text)
        )
    try:
        found = _in_data("", json.loads(config.evaluated)) if isinstance(config, Inventory) else ()
        return iter(list(found))
    except (ValueError, RecursionError):
        raise ValueError("evaluated is not JSON") from None


def _in_data(name: str, data: Any) -> Iterator[str]:
    if not name and isinstance(data, dict):  # at the top. These are keyed by name, and hold none
        data = {key: item for key, item in data.items() if key not in ("places", "groups")}
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else ((name, i) for i in data):
            yield from _in_data(key, item)
    elif data not in (None, "", "omit"):
        text = str(data)
        if has_clear_password(text) or (SECRET_NAME.fullmatch(name) and not TOKEN.fullmatch(text)):
            yield name


RequestedConfig = Annotated[
    Config | None,
    BeforeValidator(_recognised, json_schema_input_type=str | Config | dict[str, str] | None),
    AfterValidator(_without_clear_secrets),
]
