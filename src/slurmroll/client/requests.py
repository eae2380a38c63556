"""Making a request out of the caller's files."""

from typing import Any

from slurmroll.client.access import local_caller
from slurmroll.configs import EarlierFacts, read_files
from slurmroll.updates.request import Request, checked


def build_request(earlier_facts: EarlierFacts | None = None, /, **fields: Any) -> Request:
    """A `Request` whose files are read from paths. Fields that are None take their defaults.

    Never call this inside an operation: there, a path would name a file of the API's machine.
    """
    given = {"submitter": local_caller()} | {k: v for k, v in fields.items() if v is not None}
    read = read_files(given, earlier_facts)
    return checked(lambda: Request(**read))
