"""The client's part in keeping a request's secrets."""

from slurmroll.client.access import Scope
from slurmroll.client.operation import operation
from slurmroll.client.session import Session
from slurmroll.errors import Unreachable
from slurmroll.sealing import TOKEN, marked
from slurmroll.store.keys import Keys
from slurmroll.store.questions import Question
from slurmroll.store.records import Records
from slurmroll.updates.request import Request

_ANSWER_WITHIN = 30.0


class SealingOperations(Session):
    @operation("GET", "/clusters/{cluster}/sealing-key", Scope.READ)
    def sealing_key(self, cluster: str) -> str:
        """The public key to which a request's secrets are sealed, in URL-safe base64."""
        self._check_known(cluster)
        if not (key := self._redis.get(Keys.of(cluster).sealing_key)):
            raise Unreachable("worker_away", f"the worker of {cluster} has published no key")
        return str(key)

    def seal(self, secret: str, *, cluster: str) -> str:
        """What may stand for this secret in a configuration. Only that worker can open it."""
        from slurmroll.sealing.keys import sealed

        return sealed(marked(secret), self.sealing_key(cluster))

    def _sealed(self, request: Request) -> Request:
        if not _has_token(request, "secret"):
            return request
        from slurmroll.sealing.keys import sealed

        text = sealed(request.model_dump_json(), self.sealing_key(request.cluster))
        return Request.model_validate_json(text)

    def _check_same_secrets(self, update_id: str, request: Request) -> None:
        """Only the worker can tell. A digest of them would let anyone who sees it test guesses."""
        if not _has_token(request, "sealed"):
            return
        if Records(self._redis, request.cluster).request(update_id).config != request.config:
            question = Question(
                kind="secrets", request=request.model_copy(update={"id": update_id})
            )
            self._ask(request.cluster, question, _ANSWER_WITHIN)


def _has_token(request: Request, kind: str) -> bool:
    text = request.config.model_dump_json() if request.config else ""
    return any(match[1] == kind for match in TOKEN.finditer(text))
