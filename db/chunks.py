"""The lease protocol. Every change of a chunk's state is one conditional UPDATE.

A transaction locks a chunk before its job, never after, so none can deadlock. A claim counts an attempt in
advance, since a process that dies can't; one that lives to tell of an interruption takes it off again.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, and_, case, func, insert, select, true, update

from .database import Now, Record
from .schema import chunks, jobs


class Cut(NamedTuple):
    start: int
    stop: int
    items: int


PLANNING = Cut(-1, 0, 0)
"""An audit's first chunk, which lists the corpus and adds the others."""


OPEN = ("pending", "leased")


class Lease(NamedTuple):
    id: int
    fence: int
    job: str
    queue: str
    lane: str
    start: int
    stop: int
    items: int
    attempts: int
    errors: int


class LeaseLost(Exception):
    """The chunk was cancelled or given to another worker. Raising this rolls the transaction back."""


def add(connection: Connection, job: str, cuts: Sequence[Cut], **values: Any) -> None:
    connection.execute(insert(chunks), [{"job": job, **cut._asdict(), **values} for cut in cuts])


def in_line(*conditions: ColumnElement[bool]) -> Select[int]:
    """Waiting chunks, earliest position first, so that a small job never waits out a large one."""
    return (
        select(chunks.c.id)
        .where(chunks.c.state == "pending", *conditions)
        .order_by(chunks.c.start, chunks.c.id)
    )


_waiting = select(chunks.c.id).where(chunks.c.state == "pending").limit(1)


def any_waiting(connection: Connection) -> bool:
    return connection.scalar(_waiting) is not None


def next_of_job(connection: Connection, job: str) -> Record | None:
    more = chunks.c.start, chunks.c.stop, chunks.c.attempts
    return connection.execute(in_line(chunks.c.job == job).add_columns(*more).limit(1)).first()


def next_in_lane(connection: Connection, queue: str, lane: str) -> tuple[int, str] | None:
    query = in_line(chunks.c.queue == queue, chunks.c.lane == lane).add_columns(chunks.c.job)
    row = connection.execute(query.limit(1)).first()
    return (row.id, row.job) if row else None


def claim(
    connection: Connection, chunk: int, seconds: float, fresh: bool = False, holder: str | None = None
) -> Lease | None:
    """With `fresh`, only if no attempt at it has failed."""
    row = connection.execute(
        update(chunks)
        .where(chunks.c.id == chunk, chunks.c.state == "pending", chunks.c.attempts == 0 if fresh else true())
        .values(
            state="leased",
            fence=chunks.c.fence + 1,
            attempts=chunks.c.attempts + 1,
            lease_ends=Now() + seconds,
            holder=holder,
        )
        .returning(*(chunks.c[name] for name in Lease._fields))
    ).first()
    if row is None:
        return None
    connection.execute(
        update(jobs).where(jobs.c.id == row.job, jobs.c.state == "queued").values(state="running")
    )
    return Lease(*row)


def _fenced(connection: Connection, lease: Lease, **values: Any) -> None:
    held = and_(chunks.c.id == lease.id, chunks.c.fence == lease.fence, chunks.c.state == "leased")
    if not connection.execute(update(chunks).where(held).values(values)).rowcount:
        raise LeaseLost


def renew(connection: Connection, lease: Lease, seconds: float) -> None:
    _fenced(connection, lease, lease_ends=Now() + seconds)


def release(connection: Connection, lease: Lease) -> None:
    _fenced(connection, lease, state="pending", published=None, holder=None)


def _attempts_plus(more: int) -> ColumnElement[int]:
    return case((chunks.c.attempts + more > 0, chunks.c.attempts + more), else_=0)


def refund(connection: Connection, lease: Lease) -> None:
    """Don't count an attempt, even if the chunk has been taken back since."""
    unfinished = update(chunks).where(chunks.c.id == lease.id, chunks.c.state.in_(OPEN))
    holder = case((chunks.c.fence == lease.fence, None), else_=chunks.c.holder)
    connection.execute(unfinished.values(attempts=_attempts_plus(-1), holder=holder))


def complete(connection: Connection, lease: Lease, items: int, errors: int) -> None:
    """Must come first in the transaction that writes the chunk's results."""
    _fenced(connection, lease, state="done", items=items, errors=errors)


def split(connection: Connection, lease: Lease, cuts: Sequence[Cut], attempts: int) -> None:
    """Replace a chunk by smaller ones."""
    _fenced(
        connection,
        lease,
        state="pending",
        published=None,
        holder=None,
        attempts=attempts,
        **cuts[0]._asdict(),
    )
    rest = {"queue": lease.queue, "lane": lease.lane, "attempts": attempts, "errors": lease.errors}
    add(connection, lease.job, cuts[1:], state="pending", **rest)
    connection.execute(
        update(jobs)
        .where(jobs.c.id == lease.job)
        .values(
            open_chunks=jobs.c.open_chunks + len(cuts) - 1,
            total=jobs.c.total + sum(cut.items for cut in cuts) - lease.items,
        )
    )


def _unlocked(query: Select[int]) -> ColumnElement[bool]:
    # A frozen worker may hold a row's lock, and the dispatcher must not wait for it.
    return chunks.c.id.in_(query.with_for_update(skip_locked=True))


_expired = select(chunks.c.id).where(chunks.c.state == "leased", chunks.c.lease_ends < Now())


def any_expired(connection: Connection) -> bool:
    return connection.scalar(_expired.limit(1)) is not None


def _take_back(connection: Connection, which: ColumnElement[bool], **values: Any) -> Sequence[Row[int, str]]:
    statement = update(chunks).where(which).values(state="pending", published=None, **values)
    return connection.execute(statement.returning(chunks.c.id, chunks.c.job)).all()


def take_back_expired(connection: Connection) -> Sequence[Row[int, str]]:
    return _take_back(connection, _unlocked(_expired))


def take_back_from(connection: Connection, holder: str, blame: int) -> Sequence[Row[int, str]]:
    """The chunks of a process that has ended, expired or not, each with `blame` more attempts counted."""
    its_own = chunks.c.state.in_(OPEN) & (chunks.c.holder == holder)
    return _take_back(connection, its_own, holder=None, attempts=_attempts_plus(blame))


def unpublished(connection: Connection, queue: str, lane: str, window: int, lost_after: float) -> list[int]:
    """Those of the first `window` waiting chunks that have no message, or one so old that it may be lost."""
    age = func.coalesce(Now() - chunks.c.published, lost_after)
    query = in_line(chunks.c.queue == queue, chunks.c.lane == lane).add_columns(age).limit(window)
    return [chunk for chunk, seconds in connection.execute(query) if seconds >= lost_after]


def mark_published(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(update(chunks).where(_unlocked(in_line(chunks.c.id.in_(ids)))).values(published=Now()))


def forget_messages(connection: Connection) -> None:
    """Have the waiting chunks published again at once."""
    told = in_line(chunks.c.published.is_not(None))
    connection.execute(update(chunks).where(_unlocked(told)).values(published=None))


def first_open_position(connection: Connection, job: str) -> int | None:
    """Results before this position are final."""
    starts = [
        select(func.min(chunks.c.start)).where(chunks.c.job == job, chunks.c.state == state).scalar_subquery()
        for state in ("held", "pending", "leased")
    ]
    return min(
        (start for start in connection.execute(select(*starts)).one() if start is not None), default=None
    )


def any_leased(connection: Connection, job: str) -> bool:
    live = select(chunks.c.id).where(
        chunks.c.job == job, chunks.c.state == "leased", chunks.c.lease_ends > Now()
    )
    return connection.scalar(live.limit(1)) is not None
