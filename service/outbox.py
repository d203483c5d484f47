"""Events wait in the store, written in the transaction that they tell of, until a webhook has taken them."""

import secrets
from typing import Any

from sqlalchemy import Connection, insert, select

from ..db.database import Now
from ..db.schema import outbox, webhooks


def announce(connection: Connection, type: str, *, corpus: str | None, **about: Any) -> None:
    listeners = select(webhooks.c.name) if corpus else select(webhooks.c.name).where(~webhooks.c.audits_only)
    for webhook in connection.scalars(listeners).all():
        event = {"type": type, "corpus": corpus, **about}
        row = {"id": secrets.token_hex(12), "webhook": webhook, "event": event, "attempts": 0}
        connection.execute(insert(outbox).values(created=Now(), due=Now(), **row))
