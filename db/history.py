"""Searching all results. Each query is steered to one index, so that it is quick without fresh statistics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import gt, lt
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    bindparam,
    func,
    literal,
    or_,
    select,
    text,
    tuple_,
    union_all,
)

from .bins import Z_BIN_WIDTH, p_bin, z_bin
from .database import Record
from .results import lookup_key, newest_block
from .schema import NOTABLE, results, tallies

Query = Select[*tuple[Any, ...]]

TALLIED = ("job", "corpus", "kind", "verdict", "caller", "profile")


@dataclass(frozen=True)
class Filter:
    since: float | None = None
    until: float | None = None
    job: str | None = None
    corpus: str | None = None
    kind: str | None = None
    verdict: str | None = None
    caller: str | None = None
    profile: str | None = None
    document: str | None = None
    sha256: str | None = None
    min_z: float | None = None
    max_p: float | None = None
    # These two cut a search into pieces that each have few rows to read.
    below_z: float | None = None
    p_bins: tuple[int, ...] | None = None

    def equalities(self) -> dict[str, str]:
        return {name: value for name in TALLIED if (value := getattr(self, name)) is not None}

    @property
    def is_lookup(self) -> bool:
        return self.document is not None or self.sha256 is not None


def tallied(by: Filter, *columns: Any, every_profile: bool = False) -> Query:
    """The tallies of any day that may count the filter's rows: just those, if its bounds are bins' edges."""
    wanted = {"job": "", **by.equalities()}
    query: Query = select(*columns).where(*(tallies.c[name] == value for name, value in wanted.items()))
    if by.min_z is not None:
        query = query.where(tallies.c.z_bin >= z_bin(by.min_z))
    if by.below_z is not None:
        query = query.where(tallies.c.z_bin < by.below_z / Z_BIN_WIDTH)
    if by.max_p is not None:
        query = query.where(tallies.c.p_bin <= p_bin(math.log(by.max_p)))
    if by.p_bins is not None:
        query = query.where(tallies.c.p_bin.in_(by.p_bins))
    return query if by.profile or every_profile else query.where(tallies.c.top)


def p_bins(connection: Connection, by: Filter, every_profile: bool = False) -> tuple[int, ...]:
    """Those in which the filter may find rows, smallest p first."""
    query = tallied(by, tallies.c.p_bin, every_profile=every_profile)
    return tuple(sorted(connection.scalars(query.distinct())))


def _rarest(connection: Connection, by: Filter) -> str | None:
    """Which of the filter's indexed conditions the fewest rows meet."""
    if by.is_lookup:
        return None

    def size(*conditions: ColumnElement[bool], job: str = "") -> Any:
        return select(func.coalesce(func.sum(tallies.c.number), 0)).where(tallies.c.job == job, *conditions)

    sizes = {
        name: size(job=value) if name == "job" else size(tallies.c[name] == value)
        for name, value in by.equalities().items()
        if (name, value) != ("kind", "detect")
    }
    if (by.min_z or 0) >= 2 or (by.max_p or 1) <= math.exp(-4):
        sizes["notable"] = size(tallies.c.z_bin >= 2 / Z_BIN_WIDTH)
    if by.p_bins is not None:
        sizes["p_bins"] = size(tallies.c.p_bin.in_(by.p_bins))
    if len(sizes) < 2:
        return next(iter(sizes), None)
    counts = connection.execute(select(*(query.scalar_subquery() for query in sizes.values()))).one()
    return str(min(zip(counts, sizes, strict=True))[1])


def conditions(connection: Connection, by: Filter, every_profile: bool = False) -> list[Any]:
    return _led_by(_rarest(connection, by), connection, by, every_profile)


def _led_by(lead: str | None, connection: Connection, by: Filter, every_profile: bool = False) -> list[Any]:
    # Joining "" to a column, or adding 0, keeps its value and hides its index. Given "=" for the leading
    # column, PostgreSQL would drop it from the order and might walk back through all of time instead.
    where: list[Any] = [
        results.c[name].in_((value, value)) if name == lead else results.c[name].concat("") == value
        for name, value in by.equalities().items()
    ]
    where += {"notable": [text(NOTABLE)], "kind": [text("kind <> 'detect'")]}.get(lead or "", [])
    if by.document is not None:
        where.append(_looked_up(connection, by.document, "document"))
    if by.sha256 is not None:
        where.append(_looked_up(connection, by.sha256, "sha256", "file_sha256"))
    if by.profile is None and not every_profile:
        where.append(results.c.rank == 0)
    if by.since is not None:
        where.append(_time(by) >= by.since)
    if by.until is not None:
        where.append(_time(by) < by.until)
    if by.min_z is not None:
        where.append(results.c.z_score >= by.min_z)
    if by.max_p is not None:
        where.append(results.c.log_p <= math.log(by.max_p))
    if by.below_z is not None:
        where.append(results.c.z_score < by.below_z)
    if by.p_bins is not None:
        where.append((results.c.p_bin if lead == "p_bins" else results.c.p_bin + 0).in_(by.p_bins))
    return where


def _looked_up(connection: Connection, value: str, *names: str) -> ColumnElement[bool]:
    keys = [lookup_key(block, value) for block in range(newest_block(connection) + 1)]
    # Written into the statement, since there can be more keys than a database takes parameters.
    listed: Any = bindparam(None, keys, literal_execute=True, expanding=True)
    found = union_all(
        *(select(results.c.id).where(results.c[f"{name}_key"].in_(listed)).correlate(None) for name in names)
    )
    return results.c.id.in_(found) & or_(*(results.c[name] == value for name in names))


def _time(by: Filter) -> ColumnElement[float]:
    return results.c.created + 0 if by.is_lookup else results.c.created


def page(
    connection: Connection, by: Filter, after: tuple[float, int] | None, limit: int, sort: str = "newest"
) -> Sequence[Record]:
    """Each item's best row, or its row for the filter's profile. `after` is a row's `sort_key` and id."""
    if by.is_lookup:
        return _sorted(connection, by, after, limit, sort)
    if sort != "strongest":
        # Conditions that are each common may exclude each other; the tallies tell without a scan.
        may_match = connection.scalar(tallied(by, tallies.c.day).limit(1)) is not None
        return _sorted(connection, by, after, limit, sort) if may_match else []
    found: list[Record] = []
    for bin in p_bins(connection, by):  # One at a time, so that few rows need sorting.
        if len(found) < limit and (after is None or bin >= p_bin(after[0])):
            found += _sorted(connection, replace(by, p_bins=(bin,)), after, limit - len(found), sort)
    return found


def _sorted(
    connection: Connection, by: Filter, after: tuple[float, int] | None, limit: int, sort: str
) -> Sequence[Record]:
    key = func.coalesce(results.c.log_p, 1.0) if sort == "strongest" else _time(by)
    lead = _rarest(connection, by)
    order, where = (key, results.c.id), _led_by(lead, connection, by)
    if after:
        where.append((lt if sort == "newest" else gt)(tuple_(*order), tuple_(*map(literal, after))))
    query = select(results, key.label("sort_key")).where(*where)
    indexed = (results.c[lead], *order) if lead in TALLIED and sort != "strongest" else order
    query = query.order_by(*(column.desc() if sort == "newest" else column for column in indexed))
    return connection.execute(query.limit(limit)).all()
