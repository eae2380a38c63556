"""Read-only questions to a cluster's worker, such as a plan, and their answers."""

import secrets
import time
from typing import Literal

from slurmroll.errors import ExitCode, Refused, SlurmrollError, Unreachable, WaitTimedOut
from slurmroll.frozen import Frozen
from slurmroll.store.connection import LONGEST_BLOCK, Connection
from slurmroll.store.keys import Keys
from slurmroll.updates.request import Request
from slurmroll.updates.status import Error


class Question(Frozen):
    kind: Literal["plan", "drift", "secrets"]
    request: Request | None = None


class Answer(Frozen):
    result: str = ""  # JSON
    error: Error | None = None
    exit_code: ExitCode = ExitCode.DONE


class Questions:
    def __init__(self, redis: Connection, cluster: str) -> None:
        self._redis = redis
        self._cluster = cluster
        self._keys = Keys.of(cluster)

    def ask(self, question: Question, timeout: float) -> str:
        keys, ticket = self._keys, secrets.token_hex(8)
        self._check_worker()
        batch = self._redis.pipeline()
        batch.set(keys.question(ticket), question.model_dump_json(), ex=int(timeout) + 1)
        batch.rpush(keys.wake, ticket).execute()
        deadline = time.monotonic() + timeout
        while not (reply := self._redis.blpop([keys.answer(ticket)], LONGEST_BLOCK)):
            self._check_worker()
            if time.monotonic() > deadline:
                raise WaitTimedOut(
                    "no_answer",
                    f"no {question.kind} within {timeout:g} s; the worker answers between updates",
                )
        answer = Answer.model_validate_json(reply[1])
        if error := answer.error:
            if answer.exit_code is ExitCode.REFUSED:
                raise Refused(error.code, error.message, error.findings)
            raise SlurmrollError(error.code, f"{error.message}\n{error.output}".strip())
        return answer.result

    def question(self, ticket: str) -> Question | None:
        """None once the caller has given up."""
        text = self._redis.get(self._keys.question(ticket))
        return Question.model_validate_json(text) if text else None

    def answer(self, ticket: str, answer: Answer) -> None:
        key, batch = self._keys.answer(ticket), self._redis.pipeline()
        batch.rpush(key, answer.model_dump_json()).expire(key, 60)
        batch.delete(self._keys.question(ticket)).execute()

    def _check_worker(self) -> None:
        if not self._redis.exists(self._keys.owner):
            raise Unreachable("worker_away", f"the worker of {self._cluster} is not running")
