"""Moving a profile to another store, in a file encrypted under a passphrase."""

import base64
import os
import threading
import unicodedata
import zlib
from typing import Annotated, Any, Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import Field, PlainSerializer, SecretStr
from sqlalchemy import select

from ..core.detection.detector import Detector
from ..core.documents.limits import MB
from ..core.errors import WiremarkError
from ..core.profile import Profile
from ..core.scheme import get_scheme
from ..db import schema
from . import named, profiles
from .operation import Caller, Conflict, Model, Name, Options, Role, operation
from .profiles import ProfileInfo

SALT_BYTES = 16
CONTENT_BYTES = 256 * MB
_deriving = threading.Lock()  # Each derivation takes 128 MB.


class Passphrase(Options):
    passphrase: Annotated[
        SecretStr,
        Field(min_length=12, max_length=1000),
        PlainSerializer(SecretStr.get_secret_value, when_used="json"),
    ]


class ProfileFile(Options):
    wiremark_profile: int
    """The version of this format."""
    name: Name
    encrypted: str
    """Version 1, in Base64: a salt, and `Content` as JSON, deflated and then encrypted with AES-256-GCM."""


class ProfileImport(Passphrase):
    file: ProfileFile
    name: Name | None = None
    """Without it, the name that the profile had."""


class Content(Model, ser_json_bytes="base64", val_json_bytes="base64"):
    scheme: str
    key: bytes = Field(min_length=32, max_length=32, repr=False)
    format: dict[str, Any]
    tokenizer: str | None
    calibration: bytes = Field(repr=False)
    settings: dict[str, Any]
    state: Literal["active", "retired", "disabled"]
    successor: Name | None
    was_default: bool


def _cipher(given: Passphrase, salt: bytes) -> AESGCM:
    """Each salt gives a key that encrypts once, so the nonce can be fixed."""
    phrase = unicodedata.normalize("NFC", given.passphrase.get_secret_value()).encode(errors="surrogatepass")
    with _deriving:
        return AESGCM(Scrypt(salt, 32, n=1 << 17, r=8, p=1).derive(phrase))


def _label(name: str) -> bytes:
    return f"wiremark profile 1 {name}".encode()


@operation("POST", "/profiles/{name}/export", Role.ADMIN)
def export_profile(caller: Caller, name: str, given: Passphrase) -> ProfileFile:
    """Whoever has this file and its passphrase can make and find the profile's marks."""
    with caller.store.db.read() as connection:
        info = profiles.describe(connection, name)
    content = Content(
        **dict(info) | vars(profiles.load(caller.store, name)), was_default=bool(info.default_for)
    )
    salt, packed = os.urandom(SALT_BYTES), zlib.compress(content.model_dump_json().encode())
    encrypted = salt + _cipher(given, salt).encrypt(bytes(12), packed, _label(name))
    return ProfileFile(wiremark_profile=1, name=name, encrypted=base64.b64encode(encrypted).decode())


def _open(given: ProfileImport) -> Content:
    if (version := given.file.wiremark_profile) != 1:
        raise WiremarkError(
            f"the file has version {version}, and this Wiremark reads version 1; upgrade Wiremark"
        )
    try:
        data = base64.b64decode(given.file.encrypted)
        packed = _cipher(given, data[:SALT_BYTES]).decrypt(
            bytes(12), data[SALT_BYTES:], _label(given.file.name)
        )
        return Content.model_validate_json(zlib.decompressobj().decompress(packed, CONTENT_BYTES))
    except (InvalidTag, ValueError, zlib.error):
        raise WiremarkError("the passphrase is wrong, or the file is damaged") from None


def _check_usable(profile: Profile) -> None:
    """Every scan uses every enabled profile, so a broken one would stop them all."""
    try:
        Detector([profile]).detect(["A few words to try it on."])
    except WiremarkError:
        raise
    except Exception as error:
        raise WiremarkError(
            f"the file's profile cannot scan ({type(error).__name__}); export it again"
        ) from None


@operation("POST", "/profiles/import", Role.ADMIN)
def import_profile(caller: Caller, given: ProfileImport) -> ProfileInfo:
    """Add an exported profile. If the store has its key already, nothing changes; no key is ever replaced."""
    store, table, content, name = caller.store, schema.profiles, _open(given), given.name or given.file.name
    for info in profiles.list_profiles(caller):
        if profiles.load(store, info.name, {}).key == content.key:
            if given.name in (None, info.name):
                return info
            raise Conflict(f"this store already has that profile, as {info.name!r}")
    profile = Profile(name, **content.model_dump(exclude={"state", "successor", "was_default"}))
    _check_usable(profile)
    kind = get_scheme(profile.scheme).kind
    row = profiles.as_row(store, profile) | {"state": content.state, "successor": content.successor}
    with store.db.write() as connection:
        if connection.scalar(select(table.c.name).filter_by(name=name)):
            raise Conflict(
                f"profile {name!r} exists here with another key; import this one under another name"
            )
        vacant = connection.scalar(select(table.c.name).filter_by(default_for=kind)) is None
        named.add(connection, table, default_for=kind if content.was_default and vacant else None, **row)
        return profiles.describe(connection, name)
