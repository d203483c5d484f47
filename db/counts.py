"""Counting results: from the tallies as far as they can tell, and from the rows for the rest."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, case, func, select, text

from ..core.scores import Verdict
from .history import Filter, Query, conditions, tallied
from .results import DAY, HIGHEST_Z_BIN, LOWEST_Z_BIN, NO_Z_BIN, Z_BIN_WIDTH
from .schema import results, tallies


def counts(connection: Connection, by: Filter, grouping: str) -> list[tuple[Any, Verdict, int]]:
    """(group, verdict, how many current results) for the grouping: day, corpus, profile or z."""
    found: Counter[tuple[Any, str]] = Counter()
    for piece in _by_days(connection, by):
        query = (
            _from_tallies(piece, grouping) if _is_tallied(piece) else _from_rows(connection, piece, grouping)
        )
        for group, verdict, number in connection.execute(query.group_by(text("bucket"), text("outcome"))):
            found[group, verdict] += int(number)
    return [(group, Verdict(verdict), number) for (group, verdict), number in sorted(found.items()) if number]


def _by_days(connection: Connection, by: Filter) -> list[Filter]:
    """The filter cut at midnights, so that only the broken days at its ends need their rows read."""

    def nothing(start: float, stop: float) -> bool:
        within = select(results.c.id).where(results.c.created >= start, results.c.created < stop)
        return connection.scalar(within.limit(1)) is None

    since, until = -DAY if by.since is None else by.since, by.until or float(DAY << 22)
    if nothing(since // DAY * DAY, since):
        since = since // DAY * DAY
    if nothing(until, math.ceil(until / DAY) * DAY):
        until = math.ceil(until / DAY) * DAY
    first, last = math.ceil(since / DAY) * DAY, until // DAY * DAY
    whole = replace(by, since=first, until=last)
    if first >= last or not _is_tallied(whole):
        return [by]
    ends = [
        replace(by, since=start, until=stop)
        for start, stop in ((since, first), (last, until))
        if start < stop
    ]
    return [whole, *ends]


def _is_tallied(by: Filter) -> bool:
    whole_days = all(time is not None and time % DAY == 0 for time in (by.since, by.until))
    bins = by.min_z is None or by.min_z / Z_BIN_WIDTH in range(LOWEST_Z_BIN + 1, HIGHEST_Z_BIN + 1)
    return whole_days and bins and by.max_p is None and not by.is_lookup


def _grouped(table: Table, grouping: str, day: Any, z_bin: Any) -> tuple[Any, Any]:
    bucket = (
        {"day": day, "z": z_bin}[grouping]
        if grouping in ("day", "z")
        else func.coalesce(table.c[grouping], "")
    )
    return bucket.label("bucket"), table.c.verdict.concat("").label("outcome")


def _from_tallies(by: Filter, grouping: str) -> Query:
    columns = *_grouped(tallies, grouping, tallies.c.day, tallies.c.z_bin), func.sum(tallies.c.number)
    query = tallied(by, *columns, every_profile=grouping == "profile")
    query = query.where(tallies.c.day >= int(by.since or 0) // DAY, tallies.c.day < int(by.until or 0) // DAY)
    return query if by.min_z is None else query.where(tallies.c.z_bin >= int(by.min_z / Z_BIN_WIDTH))


def _from_rows(connection: Connection, by: Filter, grouping: str) -> Query:
    def floor(positive: ColumnElement[Any]) -> ColumnElement[int]:
        # SQLite's `floor` is a build option, and PostgreSQL's cast rounds.
        return (positive if connection.dialect.name == "sqlite" else func.floor(positive)).cast(BigInteger)

    z = results.c.z_score / Z_BIN_WIDTH
    z_bin = case(
        (z.is_(None), NO_Z_BIN),
        (z < LOWEST_Z_BIN, LOWEST_Z_BIN),
        (z > HIGHEST_Z_BIN, HIGHEST_Z_BIN),
        else_=floor(z - LOWEST_Z_BIN) + LOWEST_Z_BIN,
    )
    query = select(*_grouped(results, grouping, floor(results.c.created / DAY), z_bin), func.count())
    # Not spelled as in the index of items, which SQLite would then read from end to end.
    query = query.where(results.c.superseded.is_(False))
    return query.where(*conditions(connection, by, every_profile=grouping == "profile"))
