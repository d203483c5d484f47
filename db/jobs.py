"""A job's changes of state."""

from typing import Any

from sqlalchemy import Connection, case, delete, func, insert, or_, select, text, update

from .database import Now, Record
from .schema import chunks, inputs, jobs

ENDED = ("done", "failed", "cancelled")


def get(connection: Connection, job: str) -> Record | None:
    return connection.execute(select(jobs).where(jobs.c.id == job)).first()


def state(connection: Connection, job: str) -> str | None:
    return connection.execute(select(jobs.c.state).where(jobs.c.id == job)).scalar()


def create(connection: Connection, **values: Any) -> None:
    empty = {"state": "receiving", "lane": "bulk", "total": 0, "open_chunks": 0, "has_inputs": True}
    connection.execute(insert(jobs).values(created=Now(), **empty | values))


def start(connection: Connection, job: str, lane: str) -> bool:
    """Let workers have a job's held chunks. False if it was cancelled while it was received."""
    held = (chunks.c.job == job) & (chunks.c.state == "held")
    number, items = connection.execute(
        select(func.count(), func.coalesce(func.sum(chunks.c["items"]), 0)).where(held)
    ).one()
    connection.execute(update(chunks).where(held).values(state="pending", lane=lane))
    started = connection.execute(
        update(jobs)
        .where(jobs.c.id == job, jobs.c.state.not_in(ENDED))
        .values(
            state=case((jobs.c.state == "receiving", "queued"), else_=jobs.c.state),
            lane=lane,
            total=jobs.c.total + items,
            open_chunks=jobs.c.open_chunks + number,
        )
    )
    return bool(started.rowcount)


def close_chunk(connection: Connection, job: str, more_items: int) -> bool:
    """Count a chunk as done; true if it was the last. One statement, so that two can't both miss it."""
    last = jobs.c.open_chunks == 1
    left = connection.scalar(
        update(jobs)
        .where(jobs.c.id == job)
        .values(
            open_chunks=jobs.c.open_chunks - 1,
            total=jobs.c.total + more_items,
            state=case((last, "done"), else_=jobs.c.state),
            finished=case((last, Now()), else_=None),
        )
        .returning(jobs.c.open_chunks)
    )
    return not left


def stop(connection: Connection, job: str, state: str, error: str | None = None) -> bool:
    """End a job early, as cancelled or failed. What it has recorded stays."""
    cancel_chunks = (
        update(chunks)
        .where(chunks.c.job == job, chunks.c.state.in_(("held", "pending", "leased")))
        .values(state="cancelled")
    )
    connection.execute(cancel_chunks)
    stopped = connection.execute(
        update(jobs)
        .where(jobs.c.id == job, jobs.c.state.not_in(ENDED))
        .values(
            state=state,
            error=error,
            finished=Now(),
            open_chunks=0,
            # Half-received input must not be retried into a job that looks complete.
            has_inputs=jobs.c.state != "receiving",
        )
        .returning(jobs.c.has_inputs)
    ).first()
    connection.execute(cancel_chunks)  # Those that a split added while the first statement waited for it.
    if stopped and not stopped.has_inputs:
        _delete_inputs(connection, job)
    return stopped is not None


def reopen(connection: Connection, job: str) -> int:
    """Queue an ended job's cancelled chunks, and those with errors, again. Returns how many."""
    number = connection.execute(
        update(chunks)
        .where(
            chunks.c.job == job,
            or_(chunks.c.state == "cancelled", (chunks.c.state == "done") & (chunks.c.errors > 0)),
            select(jobs.c.id).where(jobs.c.id == job, jobs.c.state.in_(ENDED), jobs.c.has_inputs).exists(),
        )
        .values(state="pending", attempts=0, published=None, holder=None)
    ).rowcount
    if number:
        connection.execute(
            update(jobs)
            .where(jobs.c.id == job)
            .values(state="queued", open_chunks=number, finished=None, error=None)
        )
    return number


def drop_held(connection: Connection, job: str) -> None:
    """Undo the planning of an audit whose planner died."""
    connection.execute(delete(inputs).where(inputs.c.job == job))
    connection.execute(delete(chunks).where(chunks.c.job == job, chunks.c.state == "held"))


def _delete_inputs(connection: Connection, job: str) -> None:
    connection.execute(delete(inputs).where(inputs.c.job == job))
    connection.execute(delete(chunks).where(chunks.c.job == job))


def with_old_inputs(connection: Connection, seconds: float) -> list[str]:
    query = select(jobs.c.id).where(text("has_inputs"), jobs.c.finished <= Now() - seconds)
    return list(connection.scalars(query.limit(1000)))


def forget_inputs(connection: Connection, job: str) -> None:
    ended = update(jobs).where(jobs.c.id == job, jobs.c.state.in_(ENDED)).values(has_inputs=False)
    if connection.execute(ended).rowcount:
        _delete_inputs(connection, job)


def abandoned(connection: Connection, seconds: float) -> list[str]:
    """Jobs whose submitter died while handing them over."""
    unfinished = select(jobs.c.id).where(text("has_inputs"), jobs.c.finished.is_(None))
    return list(
        connection.scalars(unfinished.where(jobs.c.state == "receiving", jobs.c.created < Now() - seconds))
    )
