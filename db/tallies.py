"""Keeping the running counts of results."""

from collections import Counter
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete

from .bins import DAY, p_bin, z_bin
from .database import upsert
from .schema import tallies


class Origin(NamedTuple):
    job: str
    kind: str
    caller: str
    corpus: str | None


# The day, the profile, whether it is the item's strongest, the verdict, and the bins of z and p.
Cell = tuple[int, str, bool, str, int, int]
KEY = (*Origin._fields, "day", "profile", "top", "verdict", "z_bin", "p_bin")


def cell(created: float, row: Any) -> Cell:
    day = int(created // DAY)
    return day, row.profile or "", row.rank == 0, row.verdict, z_bin(row.z_score), p_bin(row.log_p)


def add(connection: Connection, changes: dict[Origin, Counter[Cell]], drop_empty: bool = False) -> None:
    """To each job's own counts, and to those of all jobs. A change may be negative."""
    totals: Counter[tuple[Any, ...]] = Counter()
    for (job, kind, caller, corpus), cells in changes.items():
        for scope in (job, ""):
            totals.update({(scope, kind, caller, corpus or "", *key): n for key, n in cells.items()})
    if not totals:
        return
    # In one order for every writer, so that their row locks can't deadlock. Those that all share come last.
    rows = [dict(zip(KEY, key, strict=True), number=totals[key]) for key in sorted(totals, reverse=True)]
    statement = upsert(connection, tallies)
    more = {"number": tallies.c.number + statement.excluded.number}
    statement = statement.on_conflict_do_update(index_elements=KEY, set_=more)
    # With RETURNING, SQLAlchemy sends all the rows in one statement.
    connection.execute(statement.returning(tallies.c.number), rows)
    if drop_empty:
        own = (tallies.c[name] == bindparam(name) for name in KEY)
        connection.execute(delete(tallies).where(*own, tallies.c.number == 0), rows)
