"""Temporary files that leave no text on the disk."""

import io
import os
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

IN_MEMORY = 4 << 20
BUFFER = 1 << 16
BLOCK = 16


class Spool(io.RawIOBase):
    """Written to its end, and then read at will. It is encrypted under a key that only this object holds.

    Spools that are written one after another can share a file, which closes with the first of them.
    """

    def __init__(self, after: "Spool | None" = None) -> None:
        self._file: Any = after._file if after else SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._owner, self._key = after is None, algorithms.AES(os.urandom(32))
        self._start = self._at = self.size = 0

    def _stream(self, offset: int) -> Any:
        stream = Cipher(self._key, modes.CTR((offset // BLOCK).to_bytes(BLOCK))).encryptor()
        stream.update(bytes(offset % BLOCK))
        return stream

    def write(self, data: Any) -> int:
        self._start = self._file.seek(0, io.SEEK_END) - self.size
        self._file.write(self._stream(self.size).update(data))
        self.size += len(data)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._at)
        data = self._file.read(max(min(len(buffer), self.size - self._at, IN_MEMORY), 0))
        buffer[: len(data)] = self._stream(self._at).update(data)
        self._at += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self.size)[whence], 0)
        return self._at

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def reader(self) -> BinaryIO:
        """What was written, from its start. Dropping the reader leaves the spool open."""
        self.seek(0)
        return cast(BinaryIO, _Reader(self, BUFFER))

    def close(self) -> None:
        super().close()
        if self._owner:
            self._file.close()


class _Reader(io.BufferedReader):
    def close(self) -> None:
        pass
