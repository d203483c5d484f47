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

from .database import Record
from .results import (
    HIGHEST_Z_BIN,
    LOWEST_Z_BIN,
    Z_BIN_WIDTH,
    lookup_key,
    newest_block,
)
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

    def equalities(self) -> dict[str, str]:
        return {name: value for name in TALLIED if (value := getattr(self, name)) is not None}

    @property
    def is_lookup(self) -> bool:
        return self.document is not None or self.sha256 is not None


def tallied(by: Filter, *columns: Any, every_profile: bool = False) -> Query:
    """The tallies of the rows that the filter's equalities select."""
    wanted = {"job": "", **by.equalities()}
    query: Query = select(*columns).where(*(tallies.c[name] == value for name, value in wanted.items()))
    return query if by.profile or every_profile else query.where(tallies.c.top)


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
    if not _may_match(connection, by):
        return []
    if sort == "strongest" and (by.max_p or 1) > math.exp(-4) and not (after and after[0] > -4):
        # Few rows are notable, and those have an index: most often no others need sorting.
        notable = page(connection, replace(by, max_p=math.exp(-4)), after, limit, sort)
        if len(notable) == limit:
            return notable
    key = func.coalesce(results.c.log_p, 1.0) if sort == "strongest" else _time(by)
    lead = _rarest(connection, by)
    order, where = (key, results.c.id), _led_by(lead, connection, by)
    if after:
        where.append((lt if sort == "newest" else gt)(tuple_(*order), tuple_(*map(literal, after))))
    query = select(results, key.label("sort_key")).where(*where)
    indexed = (results.c[lead], *order) if lead in TALLIED and sort != "strongest" else order
    query = query.order_by(*(column.desc() if sort == "newest" else column for column in indexed))
    return connection.execute(query.limit(limit)).all()


def _may_match(connection: Connection, by: Filter) -> bool:
    """Conditions that are each common may exclude each other; the tallies tell without a scan."""
    if by.is_lookup:
        return True
    query = tallied(by, tallies.c.day)
    if by.min_z is not None:
        query = query.where(
            tallies.c.z_bin >= min(max(by.min_z / Z_BIN_WIDTH - 1, LOWEST_Z_BIN), HIGHEST_Z_BIN)
        )
    return connection.scalar(query.limit(1)) is not None
