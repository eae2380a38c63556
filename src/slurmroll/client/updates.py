"""Operations that plan, submit, retry and cancel updates."""

from collections.abc import Sequence
from typing import Any

from slurmroll.client.access import Scope
from slurmroll.client.clusters import ClusterOperations
from slurmroll.client.following import FollowingOperations
from slurmroll.client.handle import Update
from slurmroll.client.operation import Seconds, operation
from slurmroll.client.requests import build_request
from slurmroll.client.sealing import SealingOperations
from slurmroll.configs import File
from slurmroll.errors import Refused
from slurmroll.planner.model import Plan
from slurmroll.revision import Document
from slurmroll.store.board import Board
from slurmroll.store.questions import Question
from slurmroll.store.records import Records
from slurmroll.updates import by_hand
from slurmroll.updates.names import FORWARD, Step
from slurmroll.updates.record import Record
from slurmroll.updates.request import Remark, Request, checked, new_id
from slurmroll.updates.status import Error

_ROLLBACK_OPTIONS = {
    name: info
    for name, info in Request.model_fields.items()
    if name not in ("cluster", "config", "rollback_to", "forecast")
}


class UpdateOperations(FollowingOperations, ClusterOperations, SealingOperations):
    def submit(self, config: File, *, cluster: str, **options: Any) -> Update:
        """Queue `config` for `cluster`. The options are the other fields of `Request`."""
        return self.send(self.request_for(config, cluster=cluster, **options))

    @operation("POST", "/updates", Scope.SUBMIT)
    def send(self, request: Request) -> Update:
        """Queue an update. The same id with the same content is the same update."""
        if request.forecast:
            raise Refused("bad_request", "forecast is for a plan, and a submission really acts")
        if self._grant:
            request = request.model_copy(update={"submitter": self._grant.name})
        update_id = request.id or new_id()
        self._check_known(request.cluster)
        request = self._sealed(request)
        is_new = Records(self._redis, request.cluster).create(
            Record.of(update_id, request), request
        )
        if not is_new:
            self._check_same_secrets(update_id, request)
        return Update(self, update_id, repeated=not is_new)

    def request_from(self, update_id: str, **options: Any) -> Request:
        """An earlier update's request with `options` over it. Its consents do not carry over."""
        earlier = dict(self.request_of(update_id))
        for name in ("id", "submitter", "expect_revision", "kill_jobs", "force_window", "now"):
            del earlier[name]
        if options.get("kill_jobs"):
            del earlier["wait_for_jobs"]
        return build_request(**earlier | {k: v for k, v in options.items() if v is not None})

    @operation("POST", "/clusters/{cluster}/rollback", Scope.SUBMIT, _ROLLBACK_OPTIONS)
    def rollback(self, cluster: str, to: int | None = None, **options: Any) -> Update:
        """Apply an earlier revision: by default the one from before the last update that acted."""
        live = self._board(cluster).live()
        fields = {"cluster": cluster, "submitter": self._caller} | options
        if to is None:
            to = (live.revision or 0) - (0 if live.uncommitted_files else 1)
            if live.paused and live.paused.back_to is not None:
                to = live.paused.back_to
            if to < 0:
                raise Refused("no_such_revision", f"{cluster} has no earlier revision")
            # "The one before" means another revision once a further update commits.
            fields = {"expect_revision": live.revision} | fields
        return self.send(checked(lambda: Request.model_validate(fields | {"rollback_to": to})))

    def plan(self, config: File, *, cluster: str, timeout: float = 300, **options: Any) -> Plan:
        return self.plan_request(self.request_for(config, cluster=cluster, **options), timeout)

    @operation("POST", "/plans", Scope.SUBMIT)
    def plan_request(self, request: Request, timeout: Seconds = 300) -> Plan:
        """What submitting this would do now. Changes nothing."""
        question = Question(kind="plan", request=self._sealed(request))
        return Plan.model_validate_json(self._ask(request.cluster, question, timeout))

    @operation("POST", "/updates/{update_id}/retry", Scope.OPERATE)
    def retry(self, update_id: str, *, step: str | None = None, skip: Sequence[str] = ()) -> Update:
        """Plan a failed update again and run it to the end, or run one `step` alone."""
        alone, skipped = _step(step) if step else None, [_step(name) for name in skip]
        cluster, update_id = self._locate(update_id)
        revision = Board(self._redis, cluster).live().revision or 0
        Records(self._redis, cluster).change(
            update_id,
            lambda record: by_hand.retry(record, revision, alone, skipped),
            [f"retried by {self._caller}"],
        )
        return Update(self, update_id)

    @operation("POST", "/updates/{update_id}/cancel", Scope.OPERATE)
    def cancel(self, update_id: str, reason: Remark = "") -> Update:
        """Stop an update, and undo what it has done."""
        message = f"cancelled by {self._caller}" + (f": {reason}" if reason else "")
        why = Error(code="cancelled", message=message)
        cluster, update_id = self._locate(update_id)
        revision = Board(self._redis, cluster).live().revision or 0
        Records(self._redis, cluster).change(
            update_id, lambda record: by_hand.cancel(record, why, revision), [message]
        )
        return Update(self, update_id)

    def request_for(self, config: File | None, *, cluster: str, **options: Any) -> Request:
        """What `submit` would send. It is sealed, so that no secret reaches the API in clear."""

        def earlier_facts() -> Document | None:
            return self.show(cluster).facts if self.live(cluster).revision else None

        return self._sealed(build_request(earlier_facts, config=config, cluster=cluster, **options))


def _step(name: str) -> Step:
    if name not in FORWARD:
        raise Refused("unknown_step", f"no step is named {name!r}; they are: {', '.join(FORWARD)}")
    return Step(name)
