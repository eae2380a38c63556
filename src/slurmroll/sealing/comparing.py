"""The worker's answer to whether a repeated request has the same secrets."""

from hmac import compare_digest
from pathlib import Path

from slurmroll.errors import Refused
from slurmroll.sealing import TOKEN
from slurmroll.sealing.opening import Secrets
from slurmroll.store.questions import Answer, Questions
from slurmroll.store.records import Records
from slurmroll.updates.request import Request
from slurmroll.updates.status import Error


def answered_at_once(ticket: str, questions: Questions, records: Records, state_dir: Path) -> bool:
    """Unlike other questions, this one need not wait for a running update."""
    question = questions.question(ticket)
    if not (question and question.kind == "secrets" and (request := question.request)):
        return False
    try:
        first = records.request(str(request.id))
        if not compare_digest(_secrets(first, state_dir), _secrets(request, state_dir)):
            message = f"the id {request.id} belongs to an update with other content"
            raise Refused("id_in_use", message)
    except Refused as error:
        questions.answer(ticket, Answer(error=Error.of(error), exit_code=error.exit_code))
    else:
        questions.answer(ticket, Answer())
    return True


def _secrets(request: Request, state_dir: Path) -> bytes:
    tokens = TOKEN.finditer(request.canonical())
    return ascii([Secrets(state_dir).text(token[0]) for token in tokens]).encode()
