"""Registered corpora, and their audits."""

import os
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field
from sqlalchemy import Connection, delete, select
from sqlalchemy.exc import IntegrityError

from ..core.documents import ReadOptions, storable, walk
from ..core.documents.storage import is_url
from ..core.errors import WiremarkError
from ..core.scores import DEFAULT_ALPHA, Verdict
from ..db import audits, chunks, jobs, schema
from ..db.database import Now
from ..db.schema import changes, corpora, schedules
from . import named
from .jobs import Job, Paging, Report, get_job, visible
from .operation import Caller, Model, Name, Options, Role, Time, operation
from .specs import Alpha, Detect
from .store import Store
from .submission import new_job


class NewCorpus(Options):
    name: Name
    location: str = Field(min_length=1)
    """A folder or an fsspec URL that every CPU worker can read."""
    alpha: Alpha = DEFAULT_ALPHA
    read: ReadOptions = ReadOptions()


class Corpus(Model):
    name: str
    location: str
    alpha: float
    read: ReadOptions
    created: Time
    last_audit: str | None
    """The latest audit that finished."""
    audited: Time | None
    report: Report | None


class Change(Model):
    change: Literal["flagged", "cleared", "changed", "gone"]
    id: str
    source: str | None
    verdict: Verdict
    """The present one; for a document that is gone, its last."""


class Changes(Model):
    rows: list[Change]
    next: str | None


class Flag(Model):
    id: str
    source: str | None
    profile: str
    sha256: str
    job: str
    """The audit that scanned this text."""
    position: int


class Flags(Model):
    rows: list[Flag]
    next: str | None


def _describe(connection: Connection, name: str) -> Corpus:
    table = schema.jobs
    done = select(table.c.id.label("last_audit"), table.c.finished.label("audited"), table.c.report)
    last = connection.execute(
        done.where(table.c.corpus == name, table.c.report.is_not(None))
        .order_by(table.c.created.desc())
        .limit(1)
    ).first()
    return Corpus(
        **named.find(connection, corpora, name)._asdict(),
        **last._asdict() if last else dict.fromkeys(done.selected_columns.keys()),
    )


def new_audit(store: Store, caller: str, corpus: str) -> dict[str, Any]:
    with store.db.read() as connection:
        row = named.find(connection, corpora, corpus)
    return new_job(store, caller, Detect(alpha=row.alpha, read=row.read)) | {"corpus": corpus}


def running_audit(connection: Connection, corpus: str) -> str | None:
    table = schema.jobs
    return connection.execute(select(table.c.id).filter_by(corpus=corpus, finished=None)).scalar()


def start_audit(connection: Connection, job: dict[str, Any], lane: str = "bulk") -> None:
    jobs.create(connection, **job)
    chunks.add(connection, job["id"], [chunks.PLANNING], state="held", queue=Detect.queue, lane=lane)
    jobs.start(connection, job["id"], lane)


def audit(caller: Caller, name: str, lane: str) -> str:
    job = new_audit(caller.store, caller.name, name)
    try:
        with caller.store.db.write() as connection:
            start_audit(connection, job, lane)
    except IntegrityError:
        with caller.store.db.read() as connection:
            other = running_audit(connection, name)
        raise WiremarkError(
            f"job {other} is already auditing {name!r}; run `wiremark job wait {other}`"
        ) from None
    return str(job["id"])


@operation("POST", "/corpora", Role.ADMIN)
def add_corpus(caller: Caller, new: NewCorpus) -> Corpus:
    location = new.location if is_url(new.location) else os.path.abspath(new.location)
    if storable(location) != location:
        raise WiremarkError("the location is too long or holds characters that can't be stored")
    if is_url(location) and ":" in urlsplit(location.replace("[", "")).netloc.rpartition("@")[0]:
        raise WiremarkError(
            "the location holds a password; give credentials in the workers' environment instead"
        )
    next(walk(location, new.read), None)  # Refuses a location that can't be reached.
    with caller.store.db.write() as connection:
        named.add(connection, corpora, created=Now(), **new.model_dump() | {"location": location})
        return _describe(connection, new.name)


@operation("GET", "/corpora", Role.AUDITOR)
def list_corpora(caller: Caller) -> list[Corpus]:
    with caller.store.db.read() as connection:
        names = connection.scalars(select(corpora.c.name).order_by(corpora.c.name)).all()
        return [_describe(connection, name) for name in names]


@operation("GET", "/corpora/{name}", Role.AUDITOR)
def get_corpus(caller: Caller, name: str) -> Corpus:
    with caller.store.db.read() as connection:
        return _describe(connection, name)


@operation("DELETE", "/corpora/{name}", Role.ADMIN)
def remove_corpus(caller: Caller, name: str) -> Corpus:
    """Forget a corpus. Its files and its history stay."""
    with caller.store.db.write() as connection:
        corpus = _describe(connection, name)
        if schedule := connection.scalar(select(schedules.c.name).where(schedules.c.corpus == name)):
            raise WiremarkError(f"schedule {schedule!r} audits this corpus; remove it first")
        if job := running_audit(connection, name):
            raise WiremarkError(f"job {job} is auditing this corpus; wait for it or cancel it first")
        audits.forget(connection, name)
        connection.execute(delete(corpora).where(corpora.c.name == name))
        return corpus


@operation("POST", "/corpora/{name}/scan", Role.AUDITOR)
def queue_audit(caller: Caller, name: str) -> Job:
    """Audit a corpus for every enabled profile, rescanning only what is new, changed or failed."""
    return get_job(caller, audit(caller, name, "bulk"))


@operation("GET", "/corpora/{name}/flags", Role.AUDITOR)
def get_flags(caller: Caller, name: str, paging: Paging) -> Flags:
    """The documents that were flagged as of the corpus's latest audit, whichever audit scanned them."""
    start = int(paging.cursor or 0)
    with caller.store.db.read() as connection:
        named.find(connection, corpora, name)
        found = audits.flagged(connection, name, start, paging.limit + 1)
    rows = [Flag(id=row.document, **row._asdict()) for row in found[: paging.limit]]
    return Flags(rows=rows, next=str(start + paging.limit) if len(found) > paging.limit else None)


@operation("GET", "/jobs/{job}/changes", Role.AUDITOR)
def get_changes(caller: Caller, job: str, paging: Paging) -> Changes:
    """What an audit found newly flagged, cleared, changed or gone."""
    query = select(changes).where(changes.c.job == job, changes.c.id >= int(paging.cursor or 0))
    with caller.store.db.read() as connection:
        if not visible(caller, connection, job).corpus:
            raise WiremarkError(f"job {job} is not an audit of a corpus, so it has no changes")
        found = connection.execute(query.order_by(changes.c.id).limit(paging.limit + 1)).all()
    rows = [Change(**row._asdict() | {"id": row.document}) for row in found[: paging.limit]]
    return Changes(rows=rows, next=str(found[-1].id) if len(found) > paging.limit else None)
