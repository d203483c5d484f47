"""Appending results, with the counts that are kept beside them, and reading a job's back."""

import zlib
from collections import Counter, namedtuple
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, cast

from sqlalchemy import ColumnElement, Connection, Executable, Row, func, select, text, update

from ..core.scores import Verdict
from . import schema, tallies
from .bins import p_bin
from .database import Now, Record, bulk_insert
from .schema import changes, results

BLOCK_BITS = 15

current = text("NOT superseded")  # Spelled as in the index, or SQLite won't use that.


class Result(NamedTuple):
    position: int
    document: str
    source: str | None
    line: int | None
    verdict: str
    detail: str | None = None
    sha256: str | None = None
    file_sha256: str | None = None
    rank: int = 0
    profile: str | None = None
    z_score: float | None = None
    log_p: float | None = None
    scored: int | None = None
    green: int | None = None
    sketch: bytes | None = None
    output: str | None = None


def lookup_key(block: int, value: str) -> int:
    """The index key for a hash or a document id.

    A plain index on such values is written at random places, so that each insert costs more as history
    grows. Leading with the row's block keeps writes within a few pages; a lookup probes every block.
    """
    return block << 32 | zlib.crc32(value.encode())


def newest_block(connection: Connection) -> int:
    return int(connection.scalar(select(func.max(results.c.id))) or 0) >> BLOCK_BITS


def append(connection: Connection, job: Record, rows: Sequence[Result], superseded: Sequence[Record]) -> None:
    """Record `rows`, and count them in place of the `superseded` errors."""
    now, block = connection.execute(select(Now())).scalar_one(), newest_block(connection)
    shared = {"created": now, "job": job.id, "kind": job.kind, "caller": job.caller, "corpus": job.corpus}
    shared |= {"alpha": job.alpha, "superseded": False}
    values = tuple(shared.values())
    if rows:
        bulk_insert(
            connection,
            results,
            (*shared, *Result._fields, "document_key", "sha256_key", "file_sha256_key", "p_bin"),
            [
                (
                    *values,
                    *row,
                    lookup_key(block, row.document),
                    row.sha256 and lookup_key(block, row.sha256),
                    row.file_sha256 and lookup_key(block, row.file_sha256),
                    p_bin(row.log_p),
                )
                for row in rows
            ],
        )
    cells = Counter(tallies.cell(now, row) for row in rows)
    cells.subtract(tallies.cell(row.created, row) for row in superseded)
    tallies.add(connection, {tallies.Origin(job.id, job.kind, job.caller, job.corpus): cells})


def _between(job: str, start: int, stop: int | None) -> list[Any]:
    before: list[ColumnElement[bool]] = [] if stop is None else [results.c.position < stop]
    return [current, results.c.job == job, results.c.position >= start, *before]


def verdicts_between(connection: Connection, job: str, start: int, stop: int) -> dict[int, str]:
    query = select(results.c.position, results.c.verdict).where(
        *_between(job, start, stop), results.c.rank == 0
    )
    return dict(connection.execute(query).all())


def supersede(connection: Connection, job: str, positions: Collection[int]) -> Sequence[Record]:
    return connection.execute(
        update(results)
        .where(current, results.c.job == job, results.c.position.in_(positions))
        .values(superseded=True)
        .returning(*results.c["created", "profile", "rank", "verdict", "z_score", "log_p"])
    ).all()


_Stored = namedtuple("_Stored", results.c.keys())  # type: ignore[misc]


def fetch(connection: Connection, query: Executable) -> Sequence[Record]:
    """Whole rows of `results` as named tuples, whose fields are far quicker to read than SQLAlchemy's."""
    return cast(list[Record], list(map(_Stored._make, connection.execute(query).all())))


def of_job(connection: Connection, job: str, start: int, stop: int | None, limit: int) -> Sequence[Record]:
    query = select(results).where(*_between(job, start, stop)).order_by(results.c.position, results.c.rank)
    return fetch(connection, query.limit(limit))


def verdict_counts(connection: Connection, job: str) -> dict[str, int]:
    table = schema.tallies
    query = select(table.c.verdict, func.sum(table.c.number)).where(table.c.job == job, table.c.top)
    rows = connection.execute(query.group_by(table.c.verdict))
    return {verdict: int(number) for verdict, number in rows if number}


def log_p_counts(connection: Connection, job: str) -> Sequence[Row[float, int]]:
    """Each distinct log p among a job's tests, smallest first, with how often it occurs."""
    query = select(results.c.log_p, func.count()).where(results.c.job == job, results.c.log_p.is_not(None))
    return connection.execute(query.group_by(results.c.log_p).order_by(results.c.log_p)).all()


def with_verdict(connection: Connection, job: str, verdict: Verdict, *names: str) -> Iterable[Record]:
    query = select(*(results.c[name] for name in names))
    return connection.execute(query.where(*_between(job, 0, None), results.c.verdict == verdict))


def new_flags(connection: Connection, job: str, audit: bool, limit: int) -> Sequence[Record]:
    """The strongest first. In an audit, a flag is new if its document had none before."""
    query = select(results).where(
        *_between(job, 0, None), results.c.rank == 0, results.c.verdict == Verdict.WATERMARKED
    )
    if audit:
        query = query.where(
            results.c.position.in_(select(changes.c.position).filter_by(job=job, change="flagged"))
        )
    return connection.execute(query.order_by(results.c.log_p).limit(limit)).all()
