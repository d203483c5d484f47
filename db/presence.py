"""Which dispatchers and workers are alive, and how often one was lost."""

from sqlalchemy import Connection, delete, func, select

from .database import Now, upsert
from .schema import incidents, processes

BEAT_SECONDS = 5
_alive = processes.c.seen > Now() - 6 * BEAT_SECONDS


def announce(connection: Connection, name: str, serves: str, slots: int) -> None:
    statement = upsert(connection, processes).values(name=name, serves=serves, slots=slots, seen=Now())
    connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"seen": Now()}))


def leave(connection: Connection, name: str) -> None:
    connection.execute(
        delete(processes).where((processes.c.name == name) | (processes.c.seen < Now() - 86400))
    )


def count_incidents(connection: Connection, kind: str, number: int = 1) -> None:
    statement = upsert(connection, incidents).values(kind=kind, number=number)
    more = {"number": incidents.c.number + number}
    connection.execute(statement.on_conflict_do_update(index_elements=["kind"], set_=more))


def slots(connection: Connection) -> dict[str, int]:
    """How many processes serve each queue, and "dispatcher"."""
    query = select(processes.c.serves, func.sum(processes.c.slots)).where(_alive).group_by(processes.c.serves)
    return dict(connection.execute(query).all())
