"""Bearer tokens. Only their hashes are stored."""

import hashlib
import secrets

from pydantic import Field
from sqlalchemy import func, or_, select, update

from ..db.database import Now
from ..db.results import DAY
from ..db.schema import tokens
from . import named
from .operation import Caller, Model, Name, Options, Role, Time, Unauthorized, operation
from .store import Store


class NewToken(Options):
    name: Name
    """The caller's name in jobs and history."""
    role: Role
    days: float | None = Field(default=None, gt=0, le=36500)
    """When the token expires. Without it, never."""


class Token(Model):
    name: str
    role: Role
    created: Time
    expires: Time | None
    revoked: Time | None


class IssuedToken(Token):
    token: str
    """Shown this once."""


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def authenticate(store: Store, token: str) -> Caller:
    live = tokens.c.revoked.is_(None), or_(tokens.c.expires.is_(None), tokens.c.expires > Now())
    with store.db.read() as connection:
        row = connection.execute(select(tokens).where(tokens.c.sha256 == _digest(token), *live)).first()
    if row is None:
        raise Unauthorized(
            "the token is missing, unknown, expired or revoked; make one with `wiremark token create`"
        )
    return Caller(store, row.name, Role(row.role))


@operation("POST", "/tokens", Role.ADMIN)
def create_token(caller: Caller, new: NewToken) -> IssuedToken:
    token = f"wm_{secrets.token_urlsafe(32)}"
    expires = None if new.days is None else Now() + new.days * DAY
    with caller.store.db.write() as connection:
        named.add(
            connection,
            tokens,
            name=new.name,
            role=new.role,
            sha256=_digest(token),
            created=Now(),
            expires=expires,
        )
        return IssuedToken(token=token, **named.find(connection, tokens, new.name)._asdict())


@operation("GET", "/tokens", Role.ADMIN)
def list_tokens(caller: Caller) -> list[Token]:
    with caller.store.db.read() as connection:
        return [Token(**row._asdict()) for row in connection.execute(select(tokens).order_by(tokens.c.name))]


@operation("POST", "/tokens/{name}/revoke", Role.ADMIN)
def revoke_token(caller: Caller, name: str) -> Token:
    with caller.store.db.write() as connection:
        revoked = func.coalesce(tokens.c.revoked, Now())
        connection.execute(update(tokens).where(tokens.c.name == name).values(revoked=revoked))
        return Token(**named.find(connection, tokens, name)._asdict())
