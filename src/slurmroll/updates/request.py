"""What a caller asks for. `Request.model_json_schema()` is the published schema."""

import hashlib
import json
import secrets
import time
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from slurmroll.revision import Document, Strategy
from slurmroll.rollout.settings import RolloutRequest
from slurmroll.sealing import without_secrets
from slurmroll.site.model import ClusterName
from slurmroll.updates.bad_request import bad_request
from slurmroll.updates.configs import RequestedConfig
from slurmroll.updates.names import ID_PATTERN

UpdateId = Annotated[str, StringConstraints(pattern=ID_PATTERN)]
Remark = Annotated[str, StringConstraints(max_length=1000)]


def _named(name: str) -> BeforeValidator:
    def document(value: object) -> object:
        return {"name": name, "text": value} if isinstance(value, str) else value

    return BeforeValidator(document, json_schema_input_type=str | Document | None)


def _described(text: str, default: object = None, **limits: Any) -> Any:
    return Field(default=default, description=text, **limits)


class Request(RolloutRequest):
    """A request to give one cluster a configuration. Files travel as their text."""

    cluster: ClusterName
    id: UpdateId | None = _described("The same id again is the same update.")
    config: RequestedConfig = _described(
        "The configuration that the cluster should have: ParallelCluster's YAML, a Slurm etc "
        "directory as a mapping of names to text, or an evaluated inventory. "
        "Give this or rollback_to."
    )
    rollback_to: int | None = _described("An earlier revision to apply again.", ge=0)
    instance_types: Annotated[Document | None, _named("instance-types.json")] = _described(
        "EC2's instance type records. Left out, they carry over from the last revision."
    )
    storage_data: Annotated[Document | None, _named("storage-data.yaml")] = _described(
        "Resolved shared storage. Left out, it carries over from the last revision."
    )
    facts: Annotated[Document | None, _named("facts.json")] = _described(
        "Ansible's facts about an inventory's hosts. Left out, they carry over likewise."
    )
    change_set: Annotated[Document | None, _named("change-set.json")] = _described(
        "A ready-made ParallelCluster change set."
    )
    strategy: Strategy | None = _described("Overrides the file's QueueUpdateStrategy.")
    expect_revision: int | None = _described("Refuse unless this revision is live.", ge=0)
    provisioned: bool = _described("The cloud resources that the change needs exist.", False)
    kill_jobs: bool = _described("Go ahead even if jobs die.", False)
    wait_for_jobs: bool = _described("Wait for the jobs that would die, and not refuse.", False)
    overwrite_edits: bool = _described("Overwrite hand edits to managed files.", False)
    force_window: bool = _described(
        "Stop clustermgtd despite a stale heartbeat or booting static nodes.", False
    )
    now: bool = _described("Run even while the cluster is paused.", False)
    submitter: Remark = _described("Who asks, for the history.", "")
    reason: Remark = _described("Why, for the history.", "")

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if (self.config is None) == (self.rollback_to is None):
            raise ValueError("give either config or rollback_to")
        if self.kill_jobs and self.wait_for_jobs:
            raise ValueError("kill_jobs and wait_for_jobs contradict each other")
        self.check_deadline(kill_jobs=self.kill_jobs)
        return self

    @property
    def source(self) -> str:
        return self.config.name if self.config else f"revision {self.rollback_to}"

    def canonical(self) -> str:
        """What is asked, whoever sends it and from whichever folder."""
        fields = self.model_dump(exclude={"id", "submitter", "reason"}, exclude_defaults=True)
        for key, item in fields.items():
            if isinstance(item, dict):
                item.pop("name", None)
                fields[key] = item.get("text", item)
        return json.dumps(fields, sort_keys=True)

    def digest(self) -> str:
        """Equal for requests that ask the same. Secrets are left out: the worker compares them."""
        return hashlib.sha256(without_secrets(self.canonical()).encode()).hexdigest()


def checked(build: Callable[[], Request]) -> Request:
    try:
        return build()
    except ValidationError as error:
        raise bad_request(error.errors()) from None


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
