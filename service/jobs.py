"""Following, cancelling and retrying jobs, and reading their results."""

from itertools import groupby
from operator import attrgetter
from typing import Any, Literal

import orjson
import sqlalchemy
from pydantic import Field
from sqlalchemy import Connection, select

from ..core.errors import WiremarkError
from ..core.scores import Verdict
from ..db import chunks, jobs, presence, results, schema
from ..db.database import Record
from . import digests, rows
from .digests import Group
from .operation import Caller, Model, Name, NotFound, Options, Role, Time, operation
from .rows import Kind, Row
from .specs import SPECS

State = Literal["receiving", "queued", "running", "done", "failed", "cancelled"]

SHOWN_GROUPS = 100


class Report(Model):
    """A whole corpus after an audit, and how many documents changed since the one before."""

    verdicts: dict[Verdict, int]
    new: int
    flagged: int
    cleared: int
    changed: int
    gone: int


class Summary(Model):
    expected_false_flags: float
    """How many flags to expect if no text is marked."""
    skipped: dict[str, int]
    """By type."""
    groups: list[Group]
    """The largest first, up to 100."""


class Job(Model):
    id: str
    kind: Kind
    state: State
    """`done` when every item has a result, errors included; `failed` when `error` stopped the whole job."""
    error: str | None
    waiting_for: str | None
    """Why nothing is working on the job."""
    total: int
    done: int
    verdicts: dict[Verdict, int]
    summary: Summary | None
    """Once the job has ended."""
    report: Report | None
    """For a finished audit."""
    caller: str
    corpus: str | None
    schedule: str | None
    alpha: float
    profiles: dict[str, dict[str, Any]]
    """Each profile with the settings that the job uses."""
    created: Time
    finished: Time | None

    @property
    def ended(self) -> bool:
        return self.state in jobs.ENDED

    def check(self) -> None:
        """Raise if the job ended before every item had a result."""
        if self.state in ("failed", "cancelled"):
            raise WiremarkError(
                f"job {self.id} " + (f"failed: {self.error}" if self.error else "was cancelled")
            )


class JobQuery(Options):
    state: State | None = None
    kind: Kind | None = None
    corpus: Name | None = None
    before: Name | None = None
    """For the next page: the last job of this one."""
    limit: int = Field(default=50, ge=1, le=1000)


class Paging(Options):
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,18}$")
    """The `next` of the page before."""
    limit: int = Field(default=1000, ge=1, le=10_000)


class Page(Model):
    rows: list[Row]
    next: str | None
    """The cursor of the next page, or none after the last."""


def visible(caller: Caller, connection: Connection, job: str, others_need: Role = Role.AUDITOR) -> Record:
    row = jobs.get(connection, job)
    if row is None or not (row.caller == caller.name or caller.has(Role.AUDITOR)):
        raise NotFound(f"unknown job {job!r}; `wiremark job list` shows yours")
    if row.caller != caller.name:
        caller.require(others_need, "changing another caller's job")
    return row


def _describe(connection: Connection, row: Record) -> Job:
    verdicts = results.verdict_counts(connection, row.id)
    return Job(
        done=sum(verdicts.values()), verdicts=verdicts, waiting_for=None, summary=None, **row._asdict()
    )


def unserved(connection: Connection, row: Record) -> str | None:
    queue, slots = SPECS[row.kind].queue, presence.slots(connection)
    if row.lane == "local":
        resume = f"the command that submitted it; if that has ended, run `wiremark job wait {row.id}`"
        return None if chunks.any_leased(connection, row.id) else resume
    if not slots.get("dispatcher"):
        return "a dispatcher: none is running; start `wiremark serve`"
    return (
        None
        if slots.get(queue)
        else f"a worker: none serves its queue; start `wiremark worker --queue {queue}`"
    )


@operation("GET", "/jobs", Role.SUBMITTER)
def list_jobs(caller: Caller, query: JobQuery) -> list[Job]:
    """Newest first. A submitter sees only their own."""
    table, wanted = schema.jobs, query.model_dump(include={"state", "kind", "corpus"}, exclude_none=True)
    if not caller.has(Role.AUDITOR):
        wanted["caller"] = caller.name
    found = select(table).filter_by(**wanted).order_by(table.c.created.desc(), table.c.id.desc())
    with caller.store.db.read() as connection:
        if query.before:
            last = visible(caller, connection, query.before)
            found = found.where(sqlalchemy.tuple_(table.c.created, table.c.id) < (last.created, last.id))
        return [_describe(connection, row) for row in connection.execute(found.limit(query.limit)).all()]


@operation("GET", "/jobs/{job}", Role.SUBMITTER)
def get_job(caller: Caller, job: str) -> Job:
    """A job's state and progress, and its summary once it has ended."""
    with caller.store.db.read() as connection:
        row = visible(caller, connection, job)
        described = _describe(connection, row)
        if row.state in ("queued", "running"):
            described.waiting_for = unserved(connection, row)
    if described.ended and (digest := digests.get(caller.store, job)):
        described.summary = Summary(
            expected_false_flags=digest.tests * row.alpha if row.kind == "detect" else 0,
            skipped=digest.skipped,
            groups=digest.groups[:SHOWN_GROUPS] if caller.has(Role.AUDITOR) else [],
        )
    return described


@operation("GET", "/jobs/{job}/results", Role.SUBMITTER)
def get_results(caller: Caller, job: str, paging: Paging) -> Page:
    """In input order. A running job's pages stop before its first unfinished item, so none is missed."""
    start = int(paging.cursor or 0)
    with caller.store.db.read() as connection:
        row = visible(caller, connection, job)
        stop = chunks.first_open_position(connection, job)
        stored = results.of_job(connection, job, start, stop, paging.limit * len(row.profiles) + 1)
    items = [list(own) for _, own in groupby(stored, attrgetter("position"))]
    digest = digests.get(caller.store, job) if row.finished and stop is None else None
    reveal = caller.has(Role.AUDITOR)
    page = [
        rows.fields(own, digest, reveal) | orjson.loads(own[0].output or "{}")
        for own in items[: paging.limit]
    ]
    if len(items) > paging.limit:
        following: int | None = items[paging.limit][0].position
    elif row.finished and stop is None:
        following = None
    else:
        following = items[-1][0].position + 1 if items else start
    return Page.model_validate({"rows": page, "next": None if following is None else str(following)})


@operation("POST", "/jobs/{job}/cancel", Role.SUBMITTER)
def cancel_job(caller: Caller, job: str) -> Job:
    """Stop a job. The results that it has stay, and a retry does the rest."""
    with caller.store.db.write() as connection:
        visible(caller, connection, job, Role.ADMIN)
        jobs.stop(connection, job, "cancelled")
    return get_job(caller, job)


@operation("POST", "/jobs/{job}/retry", Role.SUBMITTER)
def retry_job(caller: Caller, job: str) -> Job:
    """Run an ended job's failed and unfinished items again. A new result supersedes an error."""
    with caller.store.db.write() as connection:
        row = visible(caller, connection, job, Role.ADMIN)
        if row.corpus:
            raise WiremarkError(
                f"job {job} is an audit; `wiremark corpus scan {row.corpus}` rereads what failed"
            )
        if row.state not in jobs.ENDED:
            raise WiremarkError(f"job {job} is still {row.state}; wait for it or cancel it first")
        if not row.has_inputs:
            raise WiremarkError(f"the input of job {job} is no longer stored; submit it again")
        jobs.reopen(connection, job)
    return get_job(caller, job)
