"""The names of steps and states. Free of pydantic, so that `slurmroll status` starts quickly."""

from enum import StrEnum


class Step(StrEnum):
    PREPARE = "prepare"
    ATTACH_STORAGE = "attach-storage"
    VACATE = "vacate"
    PROVISION = "provision"
    STOP_CLUSTERMGTD = "stop-clustermgtd"
    MOUNT_STORAGE = "mount-storage"
    REPLACE_NODES = "replace-nodes"
    GENERATE_CONFIGS = "generate-configs"
    MUNGE_KEY = "munge-key"
    ACCOUNTING = "accounting"
    UPDATE_HOSTS = "update-hosts"
    RESTART_SLURMCTLD = "restart-slurmctld"
    RESTART_SLURMD = "restart-slurmd"
    RECONFIGURE = "reconfigure"
    START_DAEMONS = "start-daemons"
    COMMIT = "commit"
    UNDO = "undo"
    START_CLUSTERMGTD = "start-clustermgtd"
    FINISH = "finish"


FORWARD: tuple[Step, ...] = tuple(step for step in Step if step is not Step.UNDO)
HOST_STEPS = (
    *(Step.MUNGE_KEY, Step.ACCOUNTING),
    *(Step.UPDATE_HOSTS, Step.RESTART_SLURMD, Step.START_DAEMONS),
)
# These join an update when its plan needs them. The others are in every update.
OPTIONAL = (Step.ATTACH_STORAGE, Step.PROVISION, *HOST_STEPS)
CHAIN = tuple(step for step in FORWARD if step not in OPTIONAL)
UP_TO_COMMIT = FORWARD[: FORWARD.index(Step.COMMIT) + 1]
IN_WINDOW = UP_TO_COMMIT[UP_TO_COMMIT.index(Step.MOUNT_STORAGE) : -1]
AFTER_COMMIT = (Step.START_CLUSTERMGTD, Step.FINISH)
WAY_BACK = (Step.UNDO, Step.START_CLUSTERMGTD)


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REFUSED = "refused"
    CANCELLED = "cancelled"


FINAL_STATES = frozenset({State.SUCCEEDED, State.FAILED, State.REFUSED, State.CANCELLED})


class Outcome(StrEnum):
    APPLIED = "applied"
    UNCHANGED = "unchanged"
    RESTORED = "restored"
    NEEDS_ATTENTION = "needs_attention"


class StepState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    RETRYING = "retrying"
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    FAILED = "failed"
    UNDONE = "undone"


ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$"


def step_task_id(update_id: str, step: Step, dispatch: int) -> str:
    return f"{update_id}@{step}.{dispatch}"


def update_id_in(task_or_update_id: str) -> str:
    return task_or_update_id.partition("@")[0]
