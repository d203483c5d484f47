"""Encryption of keys and texts under the master secret."""

import os
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .errors import WiremarkError

NONCE_BYTES = 12
KEY_BYTES = 32


class WrongSecret(WiremarkError):
    """This process lacks the store's master secret, which is no fault of the job or request at hand."""


class Vault:
    """A value opens only under the label it was sealed with, so stored values can't be swapped.

    A sealed value is its label, a NUL, a nonce and AES-256-GCM's output. With the label in front, any
    value can be sealed again without knowing what it is.
    """

    def __init__(self, secret: str, older_keys: bytes = b"") -> None:
        key = HKDF(SHA256(), KEY_BYTES, salt=None, info=b"wiremark vault 1").derive(secret.encode())
        self.keys = key + older_keys
        """The first seals; any of them opens."""
        self._ciphers = [AESGCM(self.keys[at : at + KEY_BYTES]) for at in range(0, len(self.keys), KEY_BYTES)]

    def seal(self, value: bytes, label: str) -> bytes:
        name, nonce = label.encode(), os.urandom(NONCE_BYTES)
        return b"".join((name, b"\0", nonce, self._ciphers[0].encrypt(nonce, value, name)))

    def open(self, sealed: bytes, label: str) -> bytes:
        body = memoryview(sealed)[sealed.find(b"\0") + 1 :]
        for cipher in self._ciphers:
            with suppress(InvalidTag, ValueError):
                return cipher.decrypt(body[:NONCE_BYTES], body[NONCE_BYTES:], label.encode())
        raise WiremarkError(f"the master secret does not open {label}, which is damaged; restore a backup")

    def reseal(self, sealed: bytes) -> bytes:
        label = sealed[: max(sealed.find(b"\0"), 0)].decode(errors="replace")
        return self.seal(self.open(sealed, label), label)
