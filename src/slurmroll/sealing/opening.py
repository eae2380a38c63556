"""Opening a revision's secrets on the head node, and keeping them out of what is shown."""

import binascii
import re
from base64 import urlsafe_b64decode
from pathlib import Path

from slurmroll.errors import Refused
from slurmroll.revision import ManagedFile, Revision
from slurmroll.sealing import MASK, TOKEN, with_passwords_marked, without_secrets

_KEY_BEFORE = re.compile(r"""([A-Za-z][\w.]*)[ \t]*=[ \t]*\S*$""")
_SHORTEST_TELLING = 8  # a shorter secret, such as `slurm`, is hidden only after its key


class Secrets:
    """Remembers what it has opened, so as to hide it again."""

    def __init__(self, state_dir: Path | None) -> None:
        """Without the worker's `state_dir`, boxes stay closed."""
        self._state_dir = state_dir
        self._values: set[str] = set()
        self._keys: set[str] = set()

    def revision(self, revision: Revision) -> Revision:
        """With each file as the disk is to have it. Never for Redis or a log."""
        files = tuple(map(self.file, revision.files))
        if (key := revision.munge_key) and key.secret:
            key = key.model_copy(update={"secret": self.text(key.secret)})
        return revision.model_copy(update={"files": files, "munge_key": key})

    def file(self, file: ManagedFile) -> ManagedFile:
        """Bytes that are not UTF-8 come as `surrogateescape` has them."""
        content = self.text(file.content)
        if file.encoding != "utf-8":
            content = content.encode(file.encoding, "replace").decode(errors="surrogateescape")
        elif content == file.content:
            return file
        return file.model_copy(update={"content": content, "encoding": "utf-8"})

    def text(self, text: str) -> str:
        """Raises `Refused` for a box that this head node's key does not open."""
        return TOKEN.sub(self._open, text)

    def hide(self, text: str) -> str:
        """For a diff, a finding or a daemon's output. Also hides passwords that it never saw."""
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, MASK)
        if self._keys:
            keys = "|".join(map(re.escape, self._keys))
            text = re.sub(rf'(?i)(\b(?:{keys})[ \t]*[=:][ \t]*)("[^"\n]*"|.+)', rf"\1{MASK}", text)
        return without_secrets(with_passwords_marked(text))

    def _open(self, match: re.Match[str]) -> str:
        try:
            data = urlsafe_b64decode(match[2])
        except binascii.Error:
            raise Refused("unsealable", "a secret's token is not base64") from None
        if match[1] == "sealed":
            if self._state_dir is None:
                return match[0]
            from slurmroll.sealing.keys import unsealed

            data = unsealed(data, self._state_dir)
        value = data.decode(errors="surrogateescape")
        if key := _KEY_BEFORE.search(match.string, max(0, match.start() - 200), match.start()):
            self._keys.add(key[1])
        lines = (line.strip(' \r"') for line in value.split("\n"))
        self._values.update(line for line in lines if len(line) >= _SHORTEST_TELLING)
        return value
