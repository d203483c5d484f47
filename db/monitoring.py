"""The state of the whole installation. None of these queries grows with the number of results."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from .chunks import OPEN
from .database import Now, Record
from .schema import chunks, incidents, jobs, outbox, tallies


def backlog(connection: Connection) -> Sequence[Record]:
    """For each queue and lane with unfinished work: its chunks, its items, and the age of its oldest job."""
    figures = (
        func.count().label("chunks"),
        func.sum(chunks.c["items"]).label("items"),
        (Now() - func.min(jobs.c.created)).label("seconds"),
    )
    by = chunks.c.queue, chunks.c.lane
    query = select(*by, *figures).join_from(chunks, jobs).where(chunks.c.state.in_(OPEN))
    return connection.execute(query.group_by(*by)).all()


def item_counts(connection: Connection) -> Sequence[Record]:
    by = tallies.c.kind, tallies.c.verdict
    query = select(*by, func.sum(tallies.c.number)).where(tallies.c.job == "", tallies.c.top)
    return connection.execute(query.group_by(*by)).all()


def incident_counts(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(select(incidents.c.kind, incidents.c.number)).all())


def failing_events(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(outbox.c.error.is_not(None))).scalar_one()
