"""The key of a locked history, and `key.json`, which holds it under the passphrase."""

import base64
import contextlib
import hmac
import io
import os
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Self

import msgspec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from backends.common.sealing import sealing, unsealing

_SECRET_BYTES = 20
_LOOKALIKES = str.maketrans("018", "OIB")  # digits that base 32 lacks


class Key:
    """A random secret, which spelt out is the recovery key, and a derived key for each use."""

    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = secret = secret or os.urandom(_SECRET_BYTES)
        self.database, self.files, self.caches, self._names, check = (
            HKDF(SHA256(), 32, None, f"homespun {use}".encode()).derive(secret)
            for use in ("database", "files", "caches", "names", "check")
        )
        self.id = check[:16].hex()

    @classmethod
    def parse(cls, typed: str) -> Self | None:
        letters = re.sub(r"\W", "", unicodedata.normalize("NFKC", typed)).upper()
        with contextlib.suppress(ValueError):
            if len(secret := base64.b32decode(letters.translate(_LOOKALIKES))) == _SECRET_BYTES:
                return cls(secret)
        return None

    @property
    def recovery_key(self) -> str:
        return "-".join(re.findall("....", base64.b32encode(self.secret).decode()))

    def name_for(self, digest: str) -> str:
        """A file named by its hash would tell anyone who has that file that it was attached."""
        return hmac.digest(self._names, digest.encode(), "sha256").hex()


class KeyFile(msgspec.Struct, frozen=True):
    """Stored: fields may be added, but never renamed."""

    id: str
    sealed: bytes
    salt: Annotated[bytes, msgspec.Meta(min_length=16)]
    # Argon2id's costs: RFC 9106's second recommendation.
    iterations: Annotated[int, msgspec.Meta(ge=1, le=32)] = 3
    lanes: Annotated[int, msgspec.Meta(ge=1, le=16)] = 4
    memory_kib: Annotated[int, msgspec.Meta(ge=128, le=1 << 21)] = 1 << 16

    @classmethod
    def of(cls, key: Key, passphrase: str) -> Self:
        blank, sealed = cls(key.id, b"", os.urandom(16)), io.BytesIO()
        with sealing(sealed, blank._stretched(passphrase)) as write:
            write(key.secret)
        return msgspec.structs.replace(blank, sealed=sealed.getvalue())

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
            return None

    def write(self, path: Path) -> None:
        path.touch(mode=0o600)
        path.write_bytes(msgspec.json.encode(self))

    def open(self, passphrase: str) -> Key | None:
        try:
            return Key(unsealing(io.BytesIO(self.sealed), self._stretched(passphrase)).read())
        except ValueError:
            return None

    def _stretched(self, passphrase: str) -> bytes:
        # Keyboards and systems spell the same accented letter in different ways.
        typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")
        return Argon2id(
            salt=self.salt,
            length=32,
            iterations=self.iterations,
            lanes=self.lanes,
            memory_cost=self.memory_kib,
        ).derive(typed)
