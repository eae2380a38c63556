"""Reading a fleet file into the requests of each wave."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from slurmroll.client import Client
from slurmroll.documents import read_document
from slurmroll.documents.models import MAX_FINDINGS, did_you_mean, load_model
from slurmroll.documents.tree import KeyPath, Tree
from slurmroll.documents.yaml_reader import read_yaml
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.frozen import Frozen
from slurmroll.site.model import ClusterName
from slurmroll.updates.request import Request

Until = Literal["canaries", "rollout"]

_RUN_ID = r"[A-Za-z0-9][A-Za-z0-9._:-]{0,63}"  # leaves room for a cluster's name in an update's id
_PATHS = ("config", "instance_types", "storage_data", "facts", "change_set")
_OPTIONS: dict[str, Any] = {
    name: (str | None, None) if name in _PATHS else (info.annotation, info)
    for name, info in Request.model_fields.items()
    if name not in ("cluster", "id", "submitter", "forecast")
}
_Options: Any = create_model("Options", __base__=Frozen, **_OPTIONS)


class _Cluster(_Options):
    name: ClusterName


def _named(entry: object) -> object:
    return entry if isinstance(entry, dict | list) else {"name": entry}


class _Wave(_Options):
    name: Annotated[str, Field(max_length=100)] = ""
    until: Until | None = None
    clusters: Annotated[list[Annotated[_Cluster, BeforeValidator(_named)]], Field(min_length=1)]


class _Fleet(_Options):
    until: Until = "canaries"
    waves: Annotated[list[_Wave], Field(min_length=1)]


@dataclass(frozen=True)
class Wave:
    name: str
    until: Until
    requests: tuple[Request, ...]


def load_fleet(client: Client, path: str | os.PathLike[str], run_id: str) -> list[Wave]:
    """Raises `Refused` with every finding at once, so that no wave starts on a faulty file."""
    if not re.fullmatch(_RUN_ID, run_id):
        raise Refused("bad_id", "an id has at most 64 letters, digits and . _ : -")
    tree = read_yaml(read_document(path))
    fleet = load_model(_Fleet, tree)
    if findings := _misnamed(fleet, tree, {cluster.name for cluster in client.clusters()}):
        raise Refused.because(findings[:MAX_FINDINGS])
    waves = []
    for number, wave in enumerate(fleet.waves):
        requests = []
        for index, cluster in enumerate(wave.clusters):
            fields = _given(fleet) | _given(wave) | _given(cluster)
            try:
                requests.append(_request(client, fields, cluster.name, run_id, Path(path).parent))
            except Refused as error:
                findings += _placed(error, tree, ("waves", number, "clusters", index))
        waves.append(Wave(wave.name or str(number + 1), wave.until or fleet.until, tuple(requests)))
    if findings:
        raise Refused.because(list(dict.fromkeys(findings))[:MAX_FINDINGS])
    return waves


def _misnamed(fleet: _Fleet, tree: Tree, known: Collection[str]) -> list[Finding]:
    findings, seen = [], set()
    for number, wave in enumerate(fleet.waves):
        for index, name in enumerate(cluster.name for cluster in wave.clusters):
            at = ("waves", number, "clusters", index)
            if name in seen:
                findings.append(tree.finding(at, "duplicate_cluster", f"{name} is listed twice"))
            elif name not in known and len(findings) < MAX_FINDINGS:
                message = f"no cluster is named {name}{did_you_mean(name, known)}"
                findings.append(tree.finding(at, "unknown_cluster", message))
            seen.add(name)
    return findings


def _given(level: Any) -> dict[str, Any]:
    return {name: getattr(level, name) for name in level.model_fields_set & _OPTIONS.keys()}


def _request(
    client: Client, fields: dict[str, Any], cluster: str, run_id: str, folder: Path
) -> Request:
    for name in fields.keys() & _PATHS:
        named = os.path.expanduser(fields[name].replace("{cluster}", cluster))  # noqa: PTH111
        if not named or "\0" in named:
            raise Refused("bad_value", f"{name} must name a file")
        fields[name] = folder / named
    config = fields.pop("config", None)
    return client.request_for(config, cluster=cluster, id=f"{run_id}.{cluster}", **fields)


def _placed(error: Refused, tree: Tree, at: KeyPath) -> list[Finding]:
    """What has no file of its own is about the cluster's entry."""
    if not error.findings:
        return [tree.finding(at, error.code, error.message)]
    return [
        found if found.file else tree.finding(at, found.code, _with_path(found))
        for found in error.findings
    ]


def _with_path(finding: Finding) -> str:
    return f"{finding.path}: {finding.message}" if finding.path else finding.message
