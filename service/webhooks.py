"""Webhooks: where admins want events sent, and sending them, signed as Standard Webhooks describes."""

import base64
import hmac
import logging
import secrets
import time
from datetime import UTC, datetime
from typing import Any

import orjson
from pydantic import HttpUrl
from sqlalchemy import Connection, delete, func, select, update

from ..core.scores import Verdict
from ..db import results
from ..db.database import Now, Record
from ..db.schema import outbox, webhooks
from . import digests, named, rows
from .jobs import get_job
from .operation import Caller, Model, Name, Options, Role, operation
from .store import Store

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
# Waits double from the first to the longest, for about three days in all.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, ATTEMPTS = 5, 3600, 80
LISTED_FLAGS = 1000
FLAG_FIELDS = ("id", "source", "sha256", "profile", "z_score", "p_value", "q_value", "group")


class NewWebhook(Options):
    name: Name
    url: HttpUrl
    audits_only: bool = False
    """Leave out the jobs that are not audits of a corpus."""


class Webhook(Model):
    name: str
    host: str
    """The rest of the address may be secret."""
    audits_only: bool
    undelivered: int
    last_error: str | None


class IssuedWebhook(Webhook):
    secret: str
    """Checks the signatures. Shown this once."""


def _url(store: Store, webhook: Record) -> str:
    return store.vault.open(webhook.sealed_url, f"the address of webhook {webhook.name}").decode()


def _describe(store: Store, connection: Connection, name: str) -> Webhook:
    row, waiting = named.find(connection, webhooks, name), outbox.c.webhook == name
    errors = (
        select(outbox.c.error).where(waiting, outbox.c.error.is_not(None)).order_by(outbox.c.created.desc())
    )
    return Webhook(
        name=name,
        host=HttpUrl(_url(store, row)).host or "",
        audits_only=row.audits_only,
        undelivered=connection.execute(select(func.count()).where(waiting)).scalar_one(),
        last_error=connection.scalar(errors.limit(1)),
    )


@operation("POST", "/webhooks", Role.ADMIN)
def add_webhook(caller: Caller, new: NewWebhook) -> IssuedWebhook:
    key, vault = secrets.token_bytes(32), caller.store.vault
    url = vault.seal(str(new.url).encode(), f"the address of webhook {new.name}")
    sealed = vault.seal(key, f"the secret of webhook {new.name}")
    with caller.store.db.write() as connection:
        named.add(
            connection,
            webhooks,
            name=new.name,
            audits_only=new.audits_only,
            sealed_url=url,
            sealed_secret=sealed,
        )
        described = _describe(caller.store, connection, new.name)
    return IssuedWebhook(secret=f"whsec_{base64.b64encode(key).decode()}", **described.model_dump())


@operation("GET", "/webhooks", Role.ADMIN)
def list_webhooks(caller: Caller) -> list[Webhook]:
    with caller.store.db.read() as connection:
        names = connection.scalars(select(webhooks.c.name).order_by(webhooks.c.name)).all()
        return [_describe(caller.store, connection, name) for name in names]


@operation("DELETE", "/webhooks/{name}", Role.ADMIN)
def remove_webhook(caller: Caller, name: str) -> Webhook:
    with caller.store.db.write() as connection:
        webhook = _describe(caller.store, connection, name)
        connection.execute(delete(webhooks).where(webhooks.c.name == name))
        return webhook


def deliver_due(store: Store) -> None:
    """Send what is due. An event arrives at least once; its `webhook-id` tells repeats apart."""
    with store.db.read() as connection:
        due = connection.execute(
            select(outbox).where(outbox.c.due <= Now()).order_by(outbox.c.due).limit(200)
        ).all()
    failing = set()  # One dead address must not hold up the others.
    for message in due:
        if message.webhook in failing or not _reserve(store, message):
            continue
        error, own = _send(store, message), outbox.c.id == message.id
        with store.db.write() as connection:
            if error is None:
                connection.execute(delete(outbox).where(own))
                continue
            wait = min(FIRST_WAIT_SECONDS * 2**message.attempts, LONGEST_WAIT_SECONDS)
            again = Now() + wait if message.attempts + 1 < ATTEMPTS else None
            connection.execute(update(outbox).where(own).values(error=error, due=again))
        failing.add(message.webhook)
        log.warning("webhook %s: %s", message.webhook, error)


def _reserve(store: Store, message: Record) -> bool:
    unchanged = update(outbox).where(outbox.c.id == message.id, outbox.c.attempts == message.attempts)
    with store.db.write() as connection:
        reserved = unchanged.values(attempts=message.attempts + 1, due=Now() + 6 * TIMEOUT_SECONDS)
        return bool(connection.execute(reserved).rowcount)


def _send(store: Store, message: Record) -> str | None:
    """What went wrong, if anything."""
    import httpx2

    with store.db.read() as connection:
        webhook = named.find(connection, webhooks, message.webhook)
    key = store.vault.open(webhook.sealed_secret, f"the secret of webhook {webhook.name}")
    body, now = orjson.dumps(_payload(store, message)), str(int(time.time()))
    signature = base64.b64encode(hmac.digest(key, f"{message.id}.{now}.".encode() + body, "sha256")).decode()
    headers = {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{signature}",
    }
    try:
        with httpx2.stream(
            "POST", _url(store, webhook), content=body, headers=headers, timeout=TIMEOUT_SECONDS
        ) as reply:
            return None if reply.is_success else f"the address answered {reply.status_code}"
    except httpx2.HTTPError as error:
        return f"the address could not be reached ({type(error).__name__})"


def _payload(store: Store, message: Record) -> dict[str, Any]:
    data = dict(message.event)
    if "job" in data:
        job = get_job(Caller(store, "webhook", Role.AUDITOR), data["job"])
        data |= {"job": job.model_dump(mode="json"), "schedule": job.schedule, "error": job.error}
        if job.kind == "detect" and job.state == "done":
            with store.db.read() as connection:
                flags = results.new_flags(
                    connection, job.id, audit=job.corpus is not None, limit=LISTED_FLAGS
                )
            digest = digests.get(store, job.id)
            listed = (rows.fields([flag], digest) for flag in flags)
            data["new_flags"] = [{name: flag[name] for name in FLAG_FIELDS} for flag in listed]
            data["new_flag_count"] = (
                job.report.flagged if job.report else job.verdicts.get(Verdict.WATERMARKED, 0)
            )
    return {"type": data.pop("type"), "timestamp": datetime.fromtimestamp(message.created, UTC), "data": data}
