"""Counting results: from the tallies as far as they can tell, and from the rows for the rest."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, case, func, select, text

from ..core.scores import Verdict
from .bins import DAY, HIGHEST_Z_BIN, LOWEST_Z_BIN, NO_Z_BIN, P_EDGES, Z_BIN_WIDTH, p_bin, z_bin
from .history import Filter, Query, conditions, p_bins, tallied
from .schema import results, tallies

Cut = tuple[Filter | None, list[Filter]]
"""A filter as the part that the tallies count, if any, and the slivers whose rows must be read."""


def counts(connection: Connection, by: Filter, grouping: str) -> list[tuple[Any, Verdict, int]]:
    """(group, verdict, how many current results) for the grouping: day, corpus, profile or z."""
    whole, slivers = (None, [by]) if by.is_lookup else (by, [])
    for cut in (_at_midnights, _at_p_edge, _at_z_edge):
        whole, more = cut(connection, whole) if whole else (None, [])
        slivers += more
    queries = [_from_rows(connection, sliver, grouping) for sliver in slivers]
    found: Counter[tuple[Any, str]] = Counter()
    for query in [*queries, _from_tallies(whole, grouping)] if whole else queries:
        for group, verdict, number in connection.execute(query.group_by(text("bucket"), text("outcome"))):
            found[group, verdict] += int(number)
    return [(group, Verdict(verdict), number) for (group, verdict), number in sorted(found.items()) if number]


def _at_midnights(connection: Connection, by: Filter) -> Cut:
    def nothing(start: float, stop: float) -> bool:
        within = select(results.c.id).where(results.c.created >= start, results.c.created < stop)
        return connection.scalar(within.limit(1)) is None

    since = -DAY if by.since is None else by.since
    until = float(DAY << 22) if by.until is None else by.until
    if nothing(since // DAY * DAY, since):
        since = since // DAY * DAY
    if nothing(until, math.ceil(until / DAY) * DAY):
        until = math.ceil(until / DAY) * DAY
    first, last = math.ceil(since / DAY) * DAY, until // DAY * DAY
    if first >= last:
        return None, [by]
    ends = [(start, stop) for start, stop in ((since, first), (last, until)) if start < stop]
    return replace(by, since=first, until=last), [replace(by, since=a, until=b) for a, b in ends]


def _at_p_edge(_: Connection, by: Filter) -> Cut:
    if by.max_p is None or by.max_p in P_EDGES:
        return by, []
    broken = p_bin(math.log(by.max_p))
    return replace(by, p_bins=tuple(range(broken))), [replace(by, p_bins=(broken,))]


def _at_z_edge(connection: Connection, by: Filter) -> Cut:
    if by.min_z is None:
        return by, []
    if (broken := z_bin(by.min_z)) > LOWEST_Z_BIN and by.min_z == broken * Z_BIN_WIDTH:
        return by, []
    edge = None if broken == HIGHEST_Z_BIN else (broken + 1) * Z_BIN_WIDTH
    sliver = replace(by, below_z=edge)
    # No index leads with z, but its bin spans few of p's.
    sliver = replace(sliver, p_bins=p_bins(connection, sliver, every_profile=True))
    return None if edge is None else replace(by, min_z=edge), [sliver] if sliver.p_bins else []


def _grouped(table: Table, grouping: str, day: Any, z: Any) -> tuple[Any, Any]:
    bucket = (
        {"day": day, "z": z}[grouping] if grouping in ("day", "z") else func.coalesce(table.c[grouping], "")
    )
    return bucket.label("bucket"), table.c.verdict.concat("").label("outcome")


def _from_tallies(by: Filter, grouping: str) -> Query:
    columns = *_grouped(tallies, grouping, tallies.c.day, tallies.c.z_bin), func.sum(tallies.c.number)
    query = tallied(by, *columns, every_profile=grouping == "profile")
    return query.where(tallies.c.day >= int(by.since or 0) // DAY, tallies.c.day < int(by.until or 0) // DAY)


def _from_rows(connection: Connection, by: Filter, grouping: str) -> Query:
    def floor(positive: ColumnElement[Any]) -> ColumnElement[int]:
        # SQLite's `floor` is a build option, and PostgreSQL's cast rounds.
        return (positive if connection.dialect.name == "sqlite" else func.floor(positive)).cast(BigInteger)

    z = results.c.z_score / Z_BIN_WIDTH
    bin = case(
        (z.is_(None), NO_Z_BIN),
        (z < LOWEST_Z_BIN, LOWEST_Z_BIN),
        (z > HIGHEST_Z_BIN, HIGHEST_Z_BIN),
        else_=floor(z - LOWEST_Z_BIN) + LOWEST_Z_BIN,
    )
    query = select(*_grouped(results, grouping, floor(results.c.created / DAY), bin), func.count())
    # Not spelled as in the index of items, which SQLite would then read from end to end.
    query = query.where(results.c.superseded.is_(False))
    return query.where(*conditions(connection, by, every_profile=grouping == "profile"))
