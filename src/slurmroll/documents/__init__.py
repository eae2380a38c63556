"""Files that people write: reading them, and pointing at the line that is wrong."""

import json
import os
from pathlib import Path

from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.revision import Document

MAX_BYTES = 16 * 2**20


def read_document(path: str | os.PathLike[str]) -> Document:
    """Raises `Refused` for a file that is missing, too large or not text."""
    name = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise refusal(name, None, "unreadable", f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise refusal(name, None, "too_large", f"is larger than {MAX_BYTES // 2**20} MiB")
    try:
        # YAML and JSON allow the same encodings, and mark them in the same way.
        return Document(name=name, text=data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"byte {error.object[error.start]:#04x} is not text; save the file as UTF-8"
        raise refusal(name, line, "unreadable", message) from None


def refusal(name: str, line: int | None, code: str, message: str) -> Refused:
    return Refused.because([Finding(file=name, line=line, code=code, message=message)])
