"""What Ansible knows of each host's hardware."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, Field, PositiveInt

from slurmroll.documents import refusal
from slurmroll.documents.json_reader import read_json
from slurmroll.revision import Document

GPU_FACT = "ohpc_node_gpu_gres"

# The last three are for an inventory's own expressions.
_KEPT = (
    "ansible_memtotal_mb",
    "ansible_processor_count",
    "ansible_processor_cores",
    "ansible_processor_threads_per_core",
    "ansible_processor_vcpus",
    "ansible_default_ipv4",
    "ansible_hostname",
    "ansible_fqdn",
)

Facts = dict[str, dict[str, Any]]


class Hardware(BaseModel, frozen=True, defer_build=True):
    memory: PositiveInt = Field(alias="ansible_memtotal_mb", lt=2**53)
    sockets: PositiveInt = Field(alias="ansible_processor_count")
    cores: PositiveInt = Field(alias="ansible_processor_cores")
    threads: PositiveInt = Field(alias="ansible_processor_threads_per_core")
    gpus: str | None = Field(None, alias=GPU_FACT, pattern=r"^[\w:,.+-]*$")

    @property
    def cpus(self) -> int:
        return self.sockets * self.cores * self.threads


def read_facts(document: Document | None) -> Facts:
    """Raises `Refused`."""
    data = read_json(document).data if document else {}
    if not (isinstance(data, dict) and all(isinstance(item, dict) for item in data.values())):
        assert document is not None
        raise refusal(document.name, None, "bad_value", "must map each host's name to its facts")
    return {host: kept(facts) for host, facts in data.items()}


def kept(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Those that matter and stay the same, from any of the shapes in which Ansible gives them."""
    inner = facts.get("ansible_facts")
    merged = {**facts, **inner} if isinstance(inner, dict) else facts
    found = {
        name: merged[key]
        for name in (*_KEPT, "ansible_memory_mb", GPU_FACT)
        for key in (name.removeprefix("ansible_"), name)
        if key in merged
    }
    memory = found.pop("ansible_memory_mb", None)
    if isinstance(memory, dict) and isinstance(real := memory.get("real"), dict):
        found["ansible_memtotal_mb"] = real.get("total")
    if isinstance(network := found.get("ansible_default_ipv4"), dict):
        found["ansible_default_ipv4"] = {k: v for k, v in network.items() if k == "address"}
    return found


def facts_document(facts: Facts, hosts: Collection[str]) -> Document:
    """The same for the same facts, however they came."""
    text = json.dumps({host: facts[host] for host in facts if host in hosts}, sort_keys=True)
    return Document(name="facts", text=text)
