"""From the paths that a caller names to what a request carries."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from slurmroll.documents import read_document, refusal
from slurmroll.documents.json_reader import read_json
from slurmroll.revision import Config, Directory, Document

File = str | os.PathLike[str] | Config
EarlierFacts = Callable[[], Document | None]

_SIDE_INPUTS = ("instance_types", "storage_data", "change_set", "facts")
_PARALLELCLUSTER = re.compile(r"""\bScheduling["']?\s*:""")
_SLURM_CONF = re.compile(r"(?im)^[ \t]*(ClusterName|SlurmctldHost|ControlMachine)[ \t]*=")
_INVENTORY = re.compile(
    r"""(?m)\A#!|\A\$ANSIBLE_VAULT|^\[[\w:.-]+\][ \t\r]*$|^plugin:"""
    r"""|\b(hosts|children|hostvars)["']?[ \t]*:"""
)


def open_config(path: str | os.PathLike[str]) -> Document | Directory | Path:
    """A file is read once, so that it may be a pipe. An inventory's path is left for Ansible."""
    name = os.fspath(path)
    if os.path.isdir(name):  # noqa: PTH112 - Path would take "" for this folder
        if not os.path.lexists(f"{name}/slurm.conf"):
            return Path(name)
        from slurmroll.documents.directory import read_directory

        return read_directory(name)
    document = read_document(name)
    if _PARALLELCLUSTER.search(document.text):
        return document
    if _SLURM_CONF.search(document.text):
        message = "is a slurm.conf; give the directory that holds it"
        raise refusal(name, None, "unsupported_input", message)
    return Path(name) if _INVENTORY.search(document.text) else document


def read_files(
    fields: Mapping[str, Any], earlier_facts: EarlierFacts | None = None
) -> dict[str, Any]:
    """A request's fields, with each path replaced by what it names. Raises `Refused`.

    `earlier_facts` gives the last revision's. Only with it are hosts asked for missing ones.
    """
    read = dict(fields)
    if isinstance(read.get("config"), str | os.PathLike):
        read["config"] = open_config(read["config"])
    if isinstance(facts := read.get("facts"), str | os.PathLike) and Path(facts).is_dir():
        read["facts"] = _facts_in(Path(facts))
    for name in _SIDE_INPUTS:
        if isinstance(read.get(name), str | os.PathLike):
            read[name] = read_document(read[name])
    if isinstance(path := read.get("config"), Path):
        from slurmroll.ansible.inventory import read_inventory

        may_gather = earlier_facts is not None and read.get("facts") is None
        known = earlier_facts() if earlier_facts and may_gather else read.get("facts")
        read["config"], read["facts"] = read_inventory(path, known, may_gather=may_gather)
    return read


def _facts_in(folder: Path) -> Document:
    """A file for each host, as `ansible -m setup --tree` leaves them."""
    from slurmroll.dialects.openhpc.facts import facts_document, kept

    facts = {}
    for file in filter(Path.is_file, folder.glob("[!.]*")):
        if not isinstance(data := read_json(read_document(file)).data, dict):
            raise refusal(str(file), None, "bad_value", "does not hold a host's facts")
        facts[file.name.removesuffix(".json")] = kept(data)
    return facts_document(facts, facts)
