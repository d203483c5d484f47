"""The console's sessions. They are kept in the store, so every API process knows them, and only as hashes."""

import secrets

from sqlalchemy import delete, insert, select

from ..db.database import Now
from ..db.schema import sessions
from .operation import Caller
from .store import Store
from .tokens import authenticate, digest, holder

SESSION_SECONDS = 12 * 3600


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def begin(store: Store, token: str) -> str:
    """The secret for the cookie, which is worth nothing to the API."""
    authenticate(store, token)
    secret = new_secret()
    with store.db.write() as connection:
        connection.execute(delete(sessions).where(sessions.c.expires < Now()))
        values = {"sha256": digest(secret), "token_sha256": digest(token), "expires": Now() + SESSION_SECONDS}
        connection.execute(insert(sessions).values(values))
    return secret


def resume(store: Store, secret: str) -> Caller:
    """The token is checked each time, so the session ends with it."""
    token = select(sessions.c.token_sha256).where(
        sessions.c.sha256 == digest(secret), sessions.c.expires > Now()
    )
    return holder(store, token.scalar_subquery())


def end(store: Store, secret: str) -> None:
    with store.db.write() as connection:
        connection.execute(delete(sessions).where(sessions.c.sha256 == digest(secret)))
