"""The purge: the only way in which history is ever removed."""

import time
from collections.abc import Iterator

from sqlalchemy import select

from ..core.errors import WiremarkError
from ..db import retention
from ..db.database import Database, Now
from .operation import Caller, Model, Options, Role, Time, operation

# Each transaction is short, so that jobs go on meanwhile, and each call ends before a proxy gives it up.
JOBS, ROWS, SECONDS = 200, 5000, 20
PAUSE_SECONDS = 0.1
CLOCK_SKEW_SECONDS = 60


class Purge(Options):
    before: Time
    """Purge the jobs that ended before this time; UTC unless it has an offset."""
    texts_only: bool = False
    """Delete only generated and embedded texts, and keep their verdicts and hashes."""


class Purged(Model):
    jobs: int
    results: int
    texts: int
    """With `texts_only`."""
    kept: int
    """Old jobs that a corpus's present verdicts rest on, or that a webhook has yet to take."""
    more: bool
    """Whether to call again."""

    def after(self, earlier: "Purged") -> "Purged":
        sums = {name: getattr(self, name) + getattr(earlier, name) for name in ("jobs", "results", "texts")}
        return self.model_copy(update=sums)


@operation("POST", "/purge", Role.ADMIN)
def purge(caller: Caller, what: Purge) -> Purged:
    """Delete old jobs with their results, for good. One call works for about 20 seconds at most."""
    db, before, deadline = caller.store.db, what.before.timestamp(), time.monotonic() + SECONDS
    with db.read() as connection:
        if before > connection.execute(select(Now())).scalar_one() + CLOCK_SKEW_SECONDS:
            raise WiremarkError(f"{what.before.isoformat()} is in the future; give a time that has passed")
    done = Purged(jobs=0, results=0, texts=0, kept=0, more=False)
    for _ in (_texts if what.texts_only else _jobs)(db, before, done):
        if time.monotonic() > deadline:
            done.more = True
            break
        if db.sqlite:  # Its writers don't queue: they look for a free moment.
            time.sleep(PAUSE_SECONDS)
    retention.empty_log(db)
    return done


def _texts(db: Database, before: float, done: Purged) -> Iterator[None]:
    since = 0.0
    while True:
        with retention.erasing(db) as connection:
            written = retention.delete_texts(connection, since, before, ROWS)
        done.texts += len(written)
        if len(written) < ROWS:
            return
        since = max(written)
        yield


def _jobs(db: Database, before: float, done: Purged) -> Iterator[None]:
    with db.write() as connection:
        retention.renew_evidence(connection, before)
    with db.read() as connection:
        needed = retention.needed(connection, before)
    while True:
        with retention.erasing(db) as connection:
            old = retention.ended_before(connection, before, len(needed) + JOBS)
            ids = retention.condemn(connection, [job for job in old if job not in needed][:JOBS], before)
        done.kept = len(needed.intersection(old))
        if not ids:
            return
        deleted = ROWS
        while deleted == ROWS:
            with retention.erasing(db) as connection:
                done.results += (deleted := retention.delete_results(connection, ids, ROWS))
                if deleted < ROWS:
                    retention.delete_jobs(connection, ids)
                    done.jobs += len(ids)
            yield
