"""What is known of each corpus, and how an audit changes it."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Row,
    delete,
    func,
    insert,
    literal,
    select,
    text,
    update,
)

from ..core.scores import Verdict
from .database import Record, bulk_insert
from .schema import UNSETTLED, changes, jobs
from .schema import corpus_documents as documents
from .schema import corpus_files as files


class Known(NamedTuple):
    """A document of one version of a file."""

    file: int
    document: str
    source: str | None
    line: int | None
    sha256: str | None
    verdict: str
    profile: str | None
    job: str
    position: int


def _versions(corpus: str, current: bool) -> ColumnElement[bool]:
    return (files.c.corpus == corpus) & (files.c.current == current)


def _drop(connection: Connection, versions: ColumnElement[bool]) -> None:
    connection.execute(delete(documents).where(documents.c.file.in_(select(files.c.id).where(versions))))
    connection.execute(delete(files).where(versions))


def drop_staged(connection: Connection, corpus: str) -> None:
    _drop(connection, _versions(corpus, current=False))


def forget(connection: Connection, corpus: str) -> None:
    _drop(connection, files.c.corpus == corpus)


def covering_jobs(connection: Connection, job: Record) -> set[str]:
    """The corpus's audits that scanned for every profile that this one does."""
    earlier = connection.execute(select(jobs.c.id, jobs.c.profiles).where(jobs.c.corpus == job.corpus))
    return {other for other, profiles in earlier if profiles.keys() >= job.profiles.keys()}


def _needs_rescan(profiles: Collection[str]) -> ColumnElement[bool]:
    """An error, or a finding for a profile that is no longer scanned for."""
    return (documents.c.verdict == Verdict.ERROR) | (
        documents.c.verdict.in_((Verdict.WATERMARKED, Verdict.POSSIBLE))
        & documents.c.profile.not_in(profiles)
    )


def unsettled_files(connection: Connection, job: Record) -> set[int]:
    query = select(documents.c.file).where(text(UNSETTLED), _needs_rescan(list(job.profiles))).distinct()
    return set(connection.scalars(query))


def current_files(connection: Connection, corpus: str, paths: Sequence[str]) -> dict[str, Record]:
    query = select(files.c.path, files.c.id, files.c.stamp, files.c.job)
    rows = connection.execute(query.where(_versions(corpus, current=True), files.c.path.in_(paths)))
    return {row[0]: row for row in rows}


def current_file_ids(connection: Connection, corpus: str) -> Iterable[int]:
    return connection.scalars(select(files.c.id).where(_versions(corpus, current=True)))


def has_files(connection: Connection, corpus: str, at_least: int) -> bool:
    query = select(files.c.id).where(_versions(corpus, current=True))
    return connection.scalar(query.offset(at_least - 1).limit(1)) is not None


def paths_of(connection: Connection, ids: Sequence[int]) -> Sequence[Row[str, int]]:
    return connection.execute(select(files.c.path, files.c.id).where(files.c.id.in_(ids))).all()


def stage(
    connection: Connection, job: Record, versions: Sequence[tuple[str, int | None, str | None]]
) -> list[int]:
    """Add a version for each (path, previous version, stamp), and return their ids."""
    shared = {"corpus": job.corpus, "job": job.id, "current": False}
    rows = [
        {"path": path, "previous": previous, "stamp": stamp, **shared} for path, previous, stamp in versions
    ]
    ids: dict[str, int] = dict(
        connection.execute(insert(files).returning(files.c.path, files.c.id), rows).all()
    )
    return [ids[path] for path, _, _ in versions]


def reusable(
    connection: Connection, job: Record, staged: Collection[int], names: Collection[str]
) -> list[Known]:
    """The previous versions' verdicts that hold if the text is the same, under the staged versions' ids."""
    old = files.alias()
    pairs = select(files.c.previous, files.c.id, old.c.job).join(old, old.c.id == files.c.previous)
    rows = connection.execute(pairs.where(files.c.id.in_(staged))).all()
    covering = covering_jobs(connection, job) if rows else set()
    successor = {previous: file for previous, file, scanned_by in rows if scanned_by in covering}
    if not successor:
        return []
    query = select(documents).where(
        documents.c.file.in_(successor), documents.c.document.in_(names), ~_needs_rescan(list(job.profiles))
    )
    return [Known(successor[row[0]], *row[1:]) for row in connection.execute(query)]


def remember(connection: Connection, known: list[Known]) -> None:
    if known:
        bulk_insert(connection, documents, Known._fields, list(known))


def conclude(connection: Connection, job: Record) -> None:
    """Record what an audit changed, make its versions current, and report on the whole corpus."""
    staged = _versions(job.corpus, current=False)
    new, old = documents.alias("new_document"), documents.alias("old_document")
    in_new, in_old = new.c.file == files.c.id, old.c.file == files.c.previous

    def was(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
        return select(old.c.file).where(in_old, old.c.document == new.c.document, *conditions).exists()

    def still(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
        return select(new.c.file).where(in_new, *conditions).exists()

    def record(change: str, side: FromClause, *conditions: ColumnElement[bool]) -> int:
        names = ("document", "source", "verdict", "position")
        found = select(literal(job.id), literal(change), *(side.c[name] for name in names)).where(
            staged, *conditions
        )
        statement = insert(changes).from_select(("job", "change", *names), found.order_by(side.c.position))
        return connection.execute(statement.execution_options(preserve_rowcount=True)).rowcount

    rescanned = in_new & (new.c.job == job.id) & new.c.sha256.is_not(None)
    flagged, flagged_before = new.c.verdict == Verdict.WATERMARKED, was(old.c.verdict == Verdict.WATERMARKED)
    file_unread = still(new.c.verdict == Verdict.ERROR, new.c.line.is_(None))
    report: dict[str, Any] = {
        "new": connection.scalar(select(func.count()).where(staged, in_new, ~was())),
        "flagged": record("flagged", new, rescanned, flagged, ~flagged_before),
        "cleared": record("cleared", new, rescanned, ~flagged, flagged_before),
        "changed": record(
            "changed", new, rescanned, was(old.c.sha256.is_not(None)), ~was(old.c.sha256 == new.c.sha256)
        ),
        "gone": record(
            "gone",
            old,
            in_old,
            old.c.sha256.is_not(None),
            ~still(new.c.document == old.c.document),
            ~file_unread,
        ),
    }
    replaced = files.alias()
    previous = select(replaced.c.previous).where(replaced.c.corpus == job.corpus, replaced.c.current == False)  # noqa: E712
    _drop(connection, files.c.id.in_(previous))
    _drop(connection, staged & files.c.stamp.is_(None))
    connection.execute(update(files).where(staged).values(current=True, previous=None))
    counts = select(documents.c.verdict, func.count()).where(
        files.c.corpus == job.corpus, documents.c.file == files.c.id
    )
    report["verdicts"] = dict(connection.execute(counts.group_by(documents.c.verdict)).all())
    connection.execute(update(jobs).where(jobs.c.id == job.id).values(report=report))


def flagged(connection: Connection, corpus: str, offset: int, limit: int) -> Sequence[Record]:
    query = select(documents).where(text(UNSETTLED), documents.c.verdict == Verdict.WATERMARKED)
    query = query.where(
        select(files.c.id).where(files.c.id == documents.c.file, _versions(corpus, True)).exists()
    )
    order = documents.c.file, documents.c.job, documents.c.position
    return connection.execute(query.order_by(*order).offset(offset).limit(limit)).all()
