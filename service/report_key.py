"""The installation's key for signing reports."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import select

from ..core import signing
from ..db.database import upsert
from ..db.schema import secrets
from .operation import Caller, Model, NotFound, Role, operation
from .store import Store

NAME = "the report signing key"
OPEN_PATH = "/report-key.pem"


class ReportKey(Model):
    pem: str
    fingerprint: str
    """The SHA-256 of the key's 32 bytes."""


def existing_key(store: Store) -> Ed25519PrivateKey:
    with store.db.read() as connection:
        sealed = connection.scalar(select(secrets.c.sealed).where(secrets.c.name == NAME))
    if sealed is None:
        raise NotFound("this installation has never signed a report; give the signer's key with --public-key")
    return Ed25519PrivateKey.from_private_bytes(store.vault.open(sealed, NAME))


def signing_key(store: Store) -> Ed25519PrivateKey:
    """Made on first use. Of racing processes, all take the key that was stored first."""
    try:
        return existing_key(store)
    except NotFound:
        sealed = store.vault.seal(Ed25519PrivateKey.generate().private_bytes_raw(), NAME)
    with store.db.write() as connection:
        connection.execute(
            upsert(connection, secrets).values(name=NAME, sealed=sealed).on_conflict_do_nothing()
        )
    return existing_key(store)


@operation("GET", "/report-key", Role.SUBMITTER)
def get_report_key(caller: Caller) -> ReportKey:
    """The public key that checks this installation's reports. /report-key.pem gives it without a token."""
    key = signing_key(caller.store).public_key()
    return ReportKey(pem=signing.to_pem(key), fingerprint=signing.fingerprint(key))
