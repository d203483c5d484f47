"""Finding and adding the things that admins name: profiles, tokens, corpora, schedules and webhooks."""

from typing import Any

from sqlalchemy import Connection, Table, select

from ..core.errors import WiremarkError
from ..db.database import Record, upsert
from .operation import NotFound


def find(connection: Connection, table: Table, name: str, *columns: Any) -> Record:
    row = connection.execute(select(*columns or table.c).where(table.c.name == name)).first()
    if row is None:
        known = connection.scalars(select(table.c.name).order_by(table.c.name).limit(20)).all()
        others = f"the {table.name} are {', '.join(known)}" if known else f"there are no {table.name} yet"
        raise NotFound(f"unknown {table.info['noun']} {name!r}; {others}")
    return row


def add(connection: Connection, table: Table, **values: Any) -> None:
    statement = upsert(connection, table).values(values).on_conflict_do_nothing(index_elements=["name"])
    if connection.scalar(statement.returning(table.c.name)) is None:
        raise WiremarkError(
            f"a {table.info['noun']} named {values['name']!r} already exists; choose another name"
        )
