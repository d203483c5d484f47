"""Reading the admin log."""

from typing import Any, Literal

from pydantic import Field
from sqlalchemy import select

from ..db.schema import admin_log
from .history import Label
from .jobs import Paging
from .operation import Caller, Model, Name, Role, Time, operation


class LogQuery(Paging):
    caller: Label | None = None
    action: Name | None = None
    since: Time | None = None
    limit: int = Field(default=100, ge=1, le=10_000)


class LogEntry(Model):
    time: Time
    caller: str
    action: str
    outcome: Literal["started", "done", "failed"]
    """`started` if it is still running, or its process died."""
    details: dict[str, Any]


class LogPage(Model):
    rows: list[LogEntry]
    next: str | None


@operation("GET", "/log", Role.ADMIN)
def read_log(caller: Caller, query: LogQuery) -> LogPage:
    """What admins changed or tried to change, newest first."""
    found = select(admin_log).filter_by(**query.model_dump(include={"caller", "action"}, exclude_none=True))
    if query.cursor:
        found = found.where(admin_log.c.id <= int(query.cursor))
    if query.since:
        found = found.where(admin_log.c.time >= query.since.timestamp())
    with caller.store.db.read() as connection:
        rows = connection.execute(found.order_by(admin_log.c.id.desc()).limit(query.limit + 1)).all()
    return LogPage(
        rows=[LogEntry(**row._asdict()) for row in rows[: query.limit]],
        next=str(rows[-1].id) if len(rows) > query.limit else None,
    )
