"""Encryption of keys and texts under the master secret."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .errors import WiremarkError

NONCE_BYTES = 12


class Vault:
    """A value opens only under the label it was sealed with, so stored values can't be swapped."""

    def __init__(self, secret: str) -> None:
        self._cipher = AESGCM(HKDF(SHA256(), 32, salt=None, info=b"wiremark vault 1").derive(secret.encode()))

    def seal(self, value: bytes, label: str) -> bytes:
        nonce = os.urandom(NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value, label.encode())

    def open(self, sealed: bytes, label: str) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], label.encode())
        except InvalidTag:
            raise WiremarkError(
                f"the master secret does not open {label}; use the secret that this store was created with "
                "(master.key in the home folder, or WIREMARK_MASTER_SECRET)"
            ) from None
