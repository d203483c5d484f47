"""Bearer tokens. Only their hashes are stored."""

import hashlib
import math
import secrets
import threading
import time

from pydantic import Field
from sqlalchemy import ColumnElement, func, or_, select, update

from ..db.bins import DAY
from ..db.database import Now
from ..db.schema import tokens
from . import named
from .operation import Caller, Limits, Model, Name, Role, Time, TooMany, Unauthorized, operation
from .store import Store


class NewToken(Limits):
    name: Name
    """The caller's name in jobs and history. It is never given out again, so nobody inherits jobs."""
    role: Role
    days: float | None = Field(default=None, gt=0, le=36500)
    """When the token expires. Without it, never."""


class Token(Model):
    name: str
    role: Role
    created: Time
    expires: Time | None
    revoked: Time | None
    requests_per_minute: int
    queued_jobs: int
    queued_items: int


class IssuedToken(Token):
    token: str
    """Shown this once."""


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


_buckets: dict[str, tuple[float, float]] = {}
"""By token: how many requests it had left, and when."""
_counting = threading.Lock()


def _count_request(digest: str, per_minute: int) -> None:
    with _counting:
        now = time.monotonic()
        left, then = _buckets.get(digest, (per_minute, now))
        left = min(left + (now - then) * per_minute / 60, per_minute)
        _buckets[digest] = left - (left >= 1), now
    if left < 1:
        wait = math.ceil((1 - left) * 60 / per_minute)
        raise TooMany(
            f"this token is limited to {per_minute:,} requests a minute; try again in {wait} s", wait
        )


def authenticate(store: Store, token: str) -> Caller:
    return holder(store, digest(token))


def holder(store: Store, sha256: str | ColumnElement[str]) -> Caller:
    """Call it once for each request, which it counts against the token's rate."""
    live = tokens.c.revoked.is_(None), or_(tokens.c.expires.is_(None), tokens.c.expires > Now())
    with store.db.read() as connection:
        row = connection.execute(select(tokens).where(tokens.c.sha256 == sha256, *live)).first()
    if row is None:
        raise Unauthorized(
            "the token is missing, unknown, expired or revoked; make one with `wiremark token create`"
        )
    _count_request(row.sha256, row.requests_per_minute)
    limits = Limits(**{name: getattr(row, name) for name in Limits.model_fields})
    return Caller(store, row.name, Role(row.role), limits)


@operation("POST", "/tokens", Role.ADMIN)
def create_token(caller: Caller, new: NewToken) -> IssuedToken:
    token = f"wm_{secrets.token_urlsafe(32)}"
    expires = None if new.days is None else Now() + new.days * DAY
    with caller.store.db.write() as connection:
        named.add(
            connection,
            tokens,
            sha256=digest(token),
            created=Now(),
            expires=expires,
            **new.model_dump(exclude={"days"}),
        )
        return IssuedToken(token=token, **named.find(connection, tokens, new.name)._asdict())


@operation("GET", "/tokens", Role.ADMIN)
def list_tokens(caller: Caller) -> list[Token]:
    with caller.store.db.read() as connection:
        return [Token(**row._asdict()) for row in connection.execute(select(tokens).order_by(tokens.c.name))]


@operation("PATCH", "/tokens/{name}", Role.ADMIN)
def limit_token(caller: Caller, name: str, limits: Limits) -> Token:
    """Change the limits that are given, from the token's next request on."""
    with caller.store.db.write() as connection:
        if changed := limits.model_dump(exclude_unset=True):
            connection.execute(update(tokens).where(tokens.c.name == name).values(changed))
        return Token(**named.find(connection, tokens, name)._asdict())


@operation("POST", "/tokens/{name}/revoke", Role.ADMIN)
def revoke_token(caller: Caller, name: str) -> Token:
    with caller.store.db.write() as connection:
        revoked = func.coalesce(tokens.c.revoked, Now())
        connection.execute(update(tokens).where(tokens.c.name == name).values(revoked=revoked))
        return Token(**named.find(connection, tokens, name)._asdict())
