"""From Ansible's values to those that may travel: YAML's slips undone, and secrets marked."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import yaml

from slurmroll.ansible.sources import Sources, numbers_as_written
from slurmroll.dialects.openhpc.lines import OMIT, check_writable, written
from slurmroll.dialects.openhpc.schema import Entry, Gres, joined
from slurmroll.dialects.openhpc.source import placed
from slurmroll.documents.directory import MUNGE_KEY_BYTES
from slurmroll.documents.tree import KeyPath, Tree, quote
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.sealing import MASK, TOKEN, marked, with_passwords_marked
from slurmroll.updates.configs import SECRET_NAME

OMITTED = "__omit_place_holder__"  # how Jinja's `omit` begins

_SHORTEST_PART = 6  # a shorter secret counts only as a whole value
_BINARY = re.compile("[\udc80-\udcff]")
_UNEVALUATED = re.compile(r"(?s)\{\{.*\}\}|\{%.*%\}")
_MAPPINGS = re.compile(r"openhpc_\w*config|partition_params|node_params|extra_nodes")
_SEALABLE = re.compile(r"openhpc_(slurmdbd_mysql_\w+|slurm_accounting_storage_(user|pass)|\w+_loc)")
# slurmroll acts on these itself, and Slurm shows them to every user.
_NEEDED = re.compile(
    r"(?i)ClusterName|Slurmctld(Host|Parameters|Port)|SlurmUser|SlurmdSpoolDir|StateSaveLocation"
    r"|JobCompType|NodeName|Nodes|Features?|Default"
)


class Values:
    def __init__(self, inventory: str, sources: Sources, vaults: list[str]) -> None:
        """`vaults` are the texts that were encrypted."""
        self._inventory, self._sources, texts = inventory, sources, sources.texts.values()
        self._numbers = numbers_as_written([*texts, *vaults])
        self._vaulted = {secret for text in vaults for secret in _secrets_in(text)}
        self._unsafe = [line for text in texts for line in re.findall("!unsafe .*", text)]
        self._faults: list[Finding] = []

    def prepared(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Raises `Refused`."""
        prepared: dict[str, Any] = self._walk(dict(variables), ())
        if self._faults:
            raise Refused.because(self._faults)
        return prepared

    def text(self, text: str) -> str:
        """A whole file, from a site's own template."""
        text = with_passwords_marked(text)
        if parts := [secret for secret in self._vaulted if len(secret) >= _SHORTEST_PART]:
            pattern = "|".join([TOKEN.pattern, *map(re.escape, sorted(parts, key=len)[::-1])])
            text = re.sub(pattern, lambda match: match[0] if match[1] else marked(match[0]), text)
        return text

    def is_vaulted(self, text: str) -> bool:
        parts = (secret for secret in self._vaulted if len(secret) >= _SHORTEST_PART)
        return text in self._vaulted or any(part in text for part in parts)

    def _walk(self, value: Any, path: KeyPath) -> Any:
        keys = [key for key in path if isinstance(key, str)]
        is_setting = len(keys) > 1 and _MAPPINGS.fullmatch(keys[-2]) is not None
        if isinstance(value, dict):
            is_entry = bool(keys) and not _MAPPINGS.fullmatch(keys[-1])
            known = {*Entry.model_fields, *Gres.model_fields} if is_entry else value
            return {
                key: self._walk(item, (*path, key)) if key in known else MASK
                for key, item in value.items()
                if not str(item).startswith(OMITTED)
            }
        if isinstance(value, list):
            value = [item for item in value if not str(item).startswith(OMITTED)]
        if isinstance(value, list) and not is_setting:
            return [self._walk(item, (*path, index)) for index, item in enumerate(value)]
        if value is None:
            return None
        if type(value) is int:
            value = self._as_written(value, keys[-1], path)
        text = str(joined(value))
        if self._is_unevaluated(text):
            shown = "its value" if SECRET_NAME.fullmatch(keys[-1]) else quote(text)
            self._fault(path, "undefined_variable", f"{shown} uses an undefined variable")
        elif text in ("", OMIT) or TOKEN.fullmatch(text):
            return value
        elif SECRET_NAME.fullmatch(keys[-1]):
            return self._secret(text, path) if len(keys) == 1 else self._setting(text, path)
        elif self._is_sealed(keys[-1], text, is_setting):
            return self._setting(text, path)
        return MASK if keys[-1].endswith("_backup_cmd") else value

    def _is_unevaluated(self, text: str) -> bool:
        """Before 2.19, ansible-core hands back an expression that it cannot evaluate."""
        return bool(_UNEVALUATED.search(text)) and not (
            self.is_vaulted(text)
            or _BINARY.search(text)
            or any(text in line for line in self._unsafe)
        )

    def _is_sealed(self, key: str, text: str, is_setting: bool) -> bool:
        if _NEEDED.fullmatch(key) or not (is_setting or _SEALABLE.fullmatch(key)):
            return False
        if key.lower().endswith(("comp_loc", "comploc")) and text.startswith("/"):
            return False
        pair = f"{key}={text}"
        return self.is_vaulted(text) or with_passwords_marked(pair) != pair

    def _setting(self, text: str, path: KeyPath) -> str:
        if not text.strip().isprintable():
            self._fault(path, "bad_value", "must be one line of text")
        try:
            check_writable(str(path[-1]), text)
        except ValueError as error:
            self._fault(path, "bad_value", str(error))
        return marked(written(str(path[-1]), text))

    def _secret(self, text: str, path: KeyPath) -> str:
        if path[0] == "openhpc_slurmdbd_mysql_password":
            text = text.rstrip("\r\n")  # as `ansible-vault encrypt_string` often leaves it
            quoted = " " in text or text.startswith('"')
            if not text.isprintable() or (quoted and '"' in text):
                self._fault(path, "bad_value", "holds characters that slurmdbd.conf cannot")
            escaped = text.replace("\\", "\\\\").replace("#", "\\#")
            return marked(f'"{escaped}"' if quoted else escaped)
        key = text.encode(errors="surrogateescape")  # as `b64decode` leaves a binary key
        if path[0] == "openhpc_munge_key_b64":
            try:
                key = b64decode("".join(text.split()), validate=True)
            except ValueError:
                self._fault(path, "bad_munge_key", "is not base64")
                return ""
        if len(key) not in MUNGE_KEY_BYTES:
            self._fault(path, "bad_munge_key", f"has {len(key)} bytes, and a key has 32 to 1024")
        return marked(b64encode(key).decode())

    def _as_written(self, number: int, key: str, path: KeyPath) -> int | str:
        """Slurm would take the 3600 that YAML makes of `1:00:00` as minutes."""
        found = self._numbers.get(number, set())
        texts = {text for name, text in found if name == key}
        if not texts and "time" in key.lower():  # it came through another variable
            texts = {text for _, text in found}
        if not any(":" in text for text in texts):
            return number
        if len(texts) > 1:
            message = f"could be {' or '.join(sorted(texts))}, which YAML reads alike; quote it"
            self._fault(path, "ambiguous_time", message)
        return min(texts)

    def _fault(self, path: KeyPath, code: str, message: str) -> None:
        found = Tree(self._inventory, None).finding(path, code, message)
        place = placed(found, self._inventory, self._sources.places)
        self._faults.append(found.model_copy(update=dict(place)))


def _secrets_in(text: str) -> Iterator[str]:
    """The text may be one value, or a file of variables."""
    yield text.strip()
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        document = yaml.compose(text, yaml.SafeLoader)
        nodes: list[yaml.Node] = [document] if isinstance(document, yaml.MappingNode) else []
        seen = set()
        while nodes:
            if (node := nodes.pop()) in seen:
                continue
            seen.add(node)
            if isinstance(node, yaml.ScalarNode):
                yield node.value.strip()
            else:
                nodes += (item[1] if isinstance(item, tuple) else item for item in node.value)
