"""The worker's key pair, and the boxes that are sealed to it."""

import os
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from slurmroll.errors import Refused
from slurmroll.sealing import TOKEN, token

KEY_FILE = "sealing.key"

_BLOCK = 64  # secrets are padded to whole blocks, so that a box does not tell their length


def public_key(state_dir: Path) -> str:
    """Makes the pair if there is none."""
    path = state_dir / KEY_FILE
    if not path.exists():
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=state_dir) as file, suppress(FileExistsError):
            file.write(bytes(PrivateKey.generate()))
            file.flush()
            os.fsync(file.fileno())
            os.link(file.name, path)  # unlike a rename, this never replaces another's key
    return urlsafe_b64encode(bytes(PrivateKey(path.read_bytes()).public_key)).decode()


def sealed(text: str, key: str) -> str:
    """With every secret that is only marked in a box for this public key."""
    box = SealedBox(PublicKey(urlsafe_b64decode(key)))

    def seal(match: re.Match[str]) -> str:
        if match[1] == "sealed":
            return match[0]
        data = urlsafe_b64decode(match[2]) + b"\xff"
        return token("sealed", box.encrypt(data + bytes(-len(data) % _BLOCK)))

    return TOKEN.sub(seal, text)


def unsealed(data: bytes, state_dir: Path) -> bytes:
    path = state_dir / KEY_FILE
    try:
        padded = SealedBox(PrivateKey(path.read_bytes())).decrypt(data)
    except OSError as error:
        why = f"{path} cannot be read: {error.strerror}"
    except CryptoError:
        why = f"it was sealed to another key than {path}"
    else:
        # A sender may leave the padding out, which begins with a byte that UTF-8 never has.
        return padded.partition(b"\xff")[0]
    message = f"a secret cannot be opened, since {why}; submit the configuration from its source"
    raise Refused("unsealable", message)
