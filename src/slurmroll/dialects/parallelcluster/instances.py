"""EC2's records of instance types, and the Slurm node that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_pascal

from slurmroll.dialects.parallelcluster.schema.base import Count, Positive, matching
from slurmroll.dialects.parallelcluster.schema.scheduling import ComputeResource
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.documents import refusal
from slurmroll.documents.json_reader import read_json
from slurmroll.documents.models import did_you_mean, load_model
from slurmroll.documents.tree import Tree, child
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.revision import Document


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_pascal, str_strip_whitespace=True)


class _Cpus(_Record):
    count: Positive = Field(default=1, alias="DefaultVCpus")
    default_threads_per_core: Positive | None = None


class _Processor(_Record):
    supported_architectures: tuple[str, ...] = ()


class _Memory(_Record):
    mebibytes: Positive | None = Field(default=None, alias="SizeInMiB")


class _Gpu(_Record):
    manufacturer: str = ""
    name: Annotated[str, matching(r"[A-Za-z0-9_. -]*", "letters, digits, spaces or _.-")] = ""
    count: Count = 0

    @property
    def is_nvidia(self) -> bool:
        return self.manufacturer.lower() == "nvidia"


class _Gpus(_Record):
    gpus: tuple[_Gpu, ...] = ()


class InstanceRecord(_Record):
    cpus: _Cpus = Field(default=_Cpus(), alias="VCpuInfo")
    processor_info: _Processor = _Processor()
    memory_info: _Memory = _Memory()
    gpu_info: _Gpus = _Gpus()

    @property
    def threads(self) -> int:
        usual = 2 if "x86_64" in self.processor_info.supported_architectures else 1
        return self.cpus.default_threads_per_core or usual

    @property
    def memory(self) -> int:
        return self.memory_info.mebibytes or 1

    @property
    def nvidia_gpus(self) -> tuple[int, str]:
        """Their count and their type as Slurm spells it."""
        gpus = [gpu for gpu in self.gpu_info.gpus if gpu.is_nvidia]
        name = gpus[-1].name.replace(" ", "").lower() if gpus else ""
        return sum(gpu.count for gpu in gpus), name


Catalog = Mapping[str, InstanceRecord]


@dataclass(frozen=True, slots=True)
class Hardware:
    """What every instance type of a compute resource has at least."""

    cpus: int
    memory: int
    gpus: int
    gpu_type: str


def hardware(resource: ComputeResource, catalog: Catalog) -> Hardware:
    records = [catalog[name] for name in resource.instance_types]
    cpus = min(record.cpus.count for record in records)
    if resource.disable_simultaneous_multithreading:
        cpus //= min(record.threads for record in records)
    gpus, gpu_type = min((record.nvidia_gpus for record in records), key=lambda gpus: gpus[0])
    return Hardware(cpus, min(record.memory for record in records), gpus, gpu_type)


def read_catalog(source: Source, document: Document | None) -> tuple[Catalog, list[Finding]]:
    """The records that the configuration uses. Raises `Refused` if the data is unreadable."""
    trees = [_read_records(document)] if document else []
    if embedded := source.config.dev_settings.instance_types_data:
        name = f"{source.tree.name} (DevSettings.InstanceTypesData)"
        trees.insert(0, _read_records(Document(name=name, text=embedded)))
    catalog: dict[str, InstanceRecord] = {}
    findings: list[Finding] = []
    seen: set[str] = set()
    for path, _, resource in source.resources():
        for name in resource.instance_types:
            if name in seen:
                continue
            seen.add(name)
            if tree := next((tree for tree in trees if name in tree.data), None):
                try:
                    catalog[name] = load_model(InstanceRecord, tree, (name,))
                except Refused as refused:
                    findings += refused.findings
            elif document:
                hint = did_you_mean(name, trees[-1].data)
                message = f"{document.name} has no record of {name}{hint}"
                place = (*path, "InstanceType" if resource.instance_type else "Instances")
                findings.append(source.tree.finding(place, "unknown_instance_type", message))
    return catalog, findings


@lru_cache(maxsize=4)
def _read_records(document: Document) -> Tree:
    data = read_json(document).data
    # As `aws ec2 describe-instance-types` prints them.
    if isinstance(listed := child(data, "InstanceTypes"), list):
        data = {str(child(record, "InstanceType")): record for record in listed}
    if not isinstance(data, dict):
        message = "must be an object that maps each instance type to its EC2 record"
        raise refusal(document.name, None, "bad_value", message)
    return Tree(document.name, data)
