"""Signed reports: a JSON or HTML file whose last line holds an Ed25519 signature of every byte before it.

Signing bytes, and not parsed values, leaves no room for a duplicate key or an unsigned addition, and lets
a file of any size be written and checked as a stream. docs/reports.md fixes the format.
"""

import base64
import codecs
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import orjson
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from .errors import WiremarkError

SUMMARY_BYTES = 16 << 20
PEM_HEADER = b"-----BEGIN PUBLIC KEY-----"


class NotGenuine(WiremarkError):
    """The file is not a report as the key signed it."""


class Layout(NamedTuple):
    first_line: bytes
    around_summary: tuple[bytes, bytes]
    around_signature: tuple[bytes, bytes]

    def last_line(self, signature: bytes) -> bytes:
        return base64.b64encode(signature).join(self.around_signature)


LAYOUTS = {
    "json": Layout(b'{"format":"wiremark-report-1",\n', (b'"summary":', b",\n"), (b'"signature":"', b'"}\n')),
    "html": Layout(
        b"<!doctype html><!-- wiremark-report-1 -->\n",
        (b"<!-- ", b" -->\n"),
        (b'<!-- signature "', b'" -->\n'),
    ),
}


def to_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()


def from_pem(pem: bytes) -> Ed25519PublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        if (pem := pem.removeprefix(codecs.BOM_UTF8).lstrip()).startswith(PEM_HEADER):
            key = serialization.load_pem_public_key(pem)
            if isinstance(key, Ed25519PublicKey):
                return key
    raise WiremarkError(
        "the public key is not an Ed25519 key in PEM form; export it with `wiremark public-key`"
    )


def fingerprint(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()


def sign(
    key: Ed25519PrivateKey, format: str, summary: Mapping[str, Any], body: Iterable[bytes]
) -> Iterator[bytes]:
    """The file, piece by piece. `body` must end with a line break; if it raises, nothing is signed."""
    layout, digest = LAYOUTS[format], hashlib.sha512()
    # Without angle brackets, no value can end the HTML comment that holds it.
    line = orjson.dumps(summary).replace(b"<", rb"\u003c").replace(b">", rb"\u003e")
    digest.update(head := layout.first_line + line.join(layout.around_summary))
    yield head
    for piece in body:
        digest.update(piece)
        yield piece
    yield layout.last_line(key.sign(digest.digest()))


def verify(key: Ed25519PublicKey, stream: BinaryIO) -> dict[str, Any]:
    """The report's summary, which is parsed only once the signature holds."""
    first = stream.readline(100)
    layout = next((each for each in LAYOUTS.values() if each.first_line == first), None)
    if layout is None:
        raise NotGenuine(
            "its first line is not that of a report; it was edited or saved anew, or is some other file"
        )
    summary = stream.readline(SUMMARY_BYTES)
    digest, tail, size = hashlib.sha512(first + summary), b"", len(layout.last_line(bytes(64)))
    while block := stream.read(1 << 20):
        tail += block
        digest.update(tail[:-size])
        tail = tail[-size:]
    try:
        signature = base64.b64decode(_inside(tail, layout.around_signature))
    except ValueError:
        signature = b""
    if len(signature) != 64 or tail != layout.last_line(signature):
        raise NotGenuine("it does not end with a signature; it was cut short, added to or saved anew")
    try:
        key.verify(signature, digest.digest())
    except InvalidSignature:
        named = fingerprint(key)
        cause = "it was changed after signing" if named.encode() in summary else "it names another signer"
        raise NotGenuine(f"its signature does not fit the key {named[:16]}; {cause}") from None
    parsed: dict[str, Any] = orjson.loads(_inside(summary, layout.around_summary))
    return parsed


def _inside(line: bytes, around: tuple[bytes, bytes]) -> bytes:
    return line.removeprefix(around[0]).removesuffix(around[1])
