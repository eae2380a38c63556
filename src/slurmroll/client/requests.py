"""Making a request out of the caller's files."""

import os
from typing import Any

from slurmroll.client.access import local_caller
from slurmroll.documents import read_document
from slurmroll.revision import Document
from slurmroll.updates.request import Request, checked

File = str | os.PathLike[str] | Document

_FILE_FIELDS = ("config", "instance_types", "storage_data", "facts", "change_set")


def build_request(**fields: Any) -> Request:
    """A `Request` whose files are read from paths. Fields that are None take their defaults.

    Never call this inside an operation: there, a path would name a file of the API's machine.
    """
    given = {"submitter": local_caller()} | {k: v for k, v in fields.items() if v is not None}
    for name in _FILE_FIELDS:
        if isinstance(given.get(name), str | os.PathLike):
            given[name] = read_document(given[name])
    return checked(lambda: Request(**given))
