"""Writing the admin log. An entry is begun before its action, so that no crash can hide one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import insert, update

from ..db.database import Now
from ..db.schema import admin_log
from .store import Store

LONGEST = 300
CREDENTIALS = re.compile(r"(?<=://).*@|(?<=[?#]).*", re.DOTALL)


def _harmless(value: Any) -> Any:
    """Only plain short values are shown. Secrets have types of their own, and texts come in lists."""
    if isinstance(value, Mapping):
        return {str(name)[:LONGEST]: _harmless(item) for name, item in list(value.items())[:100]}
    if isinstance(value, list):
        return f"({len(value):,} entries)"
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, str) and len(value) <= LONGEST:
        return CREDENTIALS.sub("", value) if "://" in value else value
    return value if isinstance(value, int | float | None) else "(hidden)"


def summary(result: Any) -> dict[str, Any]:
    """What a result names and counts."""
    fields = dict(result) if isinstance(result, BaseModel) else {}
    shown = {name: value for name, value in fields.items() if name in ("name", "id") or type(value) is int}
    return {"result": shown} if shown else {}


@contextmanager
def entry(store: Store, caller: str, action: str, asked: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives the entry's details, for the action to add to."""
    details, outcome = _harmless(asked), "failed"
    begun = insert(admin_log).values(time=Now(), caller=caller, action=action, outcome="started")
    with store.db.write() as connection:
        number = connection.scalar(begun.values(details=details).returning(admin_log.c.id))
    try:
        yield details
        outcome = "done"
    finally:
        with store.db.write() as connection:
            ended = update(admin_log).where(admin_log.c.id == number)
            connection.execute(ended.values(outcome=outcome, details=_harmless(details)))
