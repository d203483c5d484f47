"""Deleting history, and keeping true what is counted from it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection, delete, func, select, text, union, update

from . import schema, tallies
from .database import Database
from .schema import chunks, corpus_documents, corpus_files, inputs, jobs, metadata, outbox, results

PURGING = "its results are being purged"


@contextmanager
def erasing(db: Database) -> Iterator[Connection]:
    """A transaction after which SQLite's free pages hold nothing of what it deleted."""
    with db.write() as connection:
        if db.sqlite:
            connection.exec_driver_sql("PRAGMA secure_delete=ON")
        yield connection
        if db.sqlite:
            connection.exec_driver_sql("PRAGMA secure_delete=FAST")


def empty_log(db: Database) -> None:
    """SQLite's write-ahead log holds old copies of pages."""
    if db.sqlite:
        with db.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def needed(connection: Connection, before: float) -> set[str]:
    """Old jobs that must stay: a corpus's present state rests on them, or a webhook awaits them."""
    audits = jobs.alias()
    newest = select(func.max(audits.c.created)).where(
        audits.c.corpus == jobs.c.corpus, audits.c.report.is_not(None)
    )
    known = select(corpus_files.c.id).where(corpus_files.c.corpus == jobs.c.corpus).exists()
    uses = union(
        select(corpus_documents.c.job),
        select(corpus_files.c.job),
        select(jobs.c.id).where(
            jobs.c.corpus.is_not(None), known, jobs.c.created == newest.scalar_subquery()
        ),
    )
    events = connection.scalars(select(outbox.c.event).where(outbox.c.due.is_not(None)))
    awaited = {event["job"] for event in events if "job" in event}
    return (
        set(connection.scalars(select(jobs.c.id).where(jobs.c.finished < before, jobs.c.id.in_(uses))))
        | awaited
    )


def renew_evidence(connection: Connection, before: float) -> None:
    """Have each corpus's next audit rescan what old audits found, after which a purge can take those."""
    old = select(jobs.c.id).where(jobs.c.corpus.is_not(None), jobs.c.finished < before)
    resting = select(corpus_documents.c.file).where(corpus_documents.c.job.in_(old))
    due = corpus_files.c.job.in_(old) | corpus_files.c.id.in_(resting)
    connection.execute(update(corpus_files).where(corpus_files.c.job != "", due).values(job=""))


def ended_before(connection: Connection, before: float, limit: int) -> Sequence[str]:
    query = (
        select(jobs.c.id).where(jobs.c.created < before, jobs.c.finished < before).order_by(jobs.c.created)
    )
    return connection.scalars(query.limit(limit)).all()


def condemn(connection: Connection, ids: Collection[str], before: float) -> Sequence[str]:
    """Those that no retry has reopened meanwhile. None can now, and none passes for complete."""
    ended = update(jobs).where(jobs.c.id.in_(ids), jobs.c.finished < before)
    condemned = connection.scalars(
        ended.values(state="failed", error=PURGING, has_inputs=False).returning(jobs.c.id)
    ).all()
    for table in (inputs, chunks):
        connection.execute(delete(table).where(table.c.job.in_(condemned)))
    return condemned


def delete_results(connection: Connection, ids: Collection[str], limit: int) -> int:
    some = select(results.c.id).where(results.c.job.in_(ids)).limit(limit)
    scores = "created", "profile", "rank", "verdict", "z_score", "log_p", "superseded"
    columns = results.c[*tallies.Origin._fields, *scores]
    rows = connection.execute(delete(results).where(results.c.id.in_(some)).returning(*columns)).all()
    fewer: dict[tallies.Origin, Counter[tallies.Cell]] = defaultdict(Counter)
    for row in rows:
        if not row.superseded:
            fewer[tallies.Origin(*row[:4])][tallies.cell(row.created, row)] -= 1
    tallies.add(connection, fewer, drop_empty=True)
    return len(rows)


def delete_jobs(connection: Connection, ids: Collection[str]) -> None:
    """Jobs that have no results, with every row that refers to them."""
    for table in metadata.tables.values():
        for key in table.foreign_keys:
            if key.references(jobs):
                connection.execute(delete(table).where(key.parent.in_(ids)))
    connection.execute(delete(schema.tallies).where(schema.tallies.c.job.in_(ids)))
    connection.execute(delete(jobs).where(jobs.c.id.in_(ids)))


def delete_texts(connection: Connection, since: float, before: float, limit: int) -> Sequence[float]:
    """Of the jobs that ended before `before`, oldest first. Returns when each was written."""
    ended = select(jobs.c.id).where(jobs.c.id == results.c.job, jobs.c.finished < before).exists()
    some = select(results.c.id).where(
        text("kind <> 'detect'"),
        results.c.created.between(since, before),
        results.c.output.is_not(None),
        ended,
    )
    chosen = results.c.id.in_(some.order_by(results.c.created).limit(limit).correlate(None))
    return connection.scalars(
        update(results).where(chosen).values(output=None).returning(results.c.created)
    ).all()
