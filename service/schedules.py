"""Cron schedules of audits, which fire once however many dispatchers run."""

import logging
from datetime import datetime
from itertools import islice, takewhile
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import model_validator
from sqlalchemy import Connection, delete, select, update

from ..core.errors import WiremarkError
from ..db.database import Now, Record
from ..db.schema import corpora, schedules
from . import named, outbox
from .corpora import new_audit, running_audit, start_audit
from .operation import Caller, Model, Name, Options, Role, Time, operation
from .store import Store

log = logging.getLogger(__name__)

# An audit that starts later than this counts as missed, and still runs.
GRACE_SECONDS = 600
MOST_COUNTED = 10_000

CRON_FORM = "write minute, hour, day, month and weekday, such as '0 2 * * *' for 02:00 each day"


def runs(cron: str, timezone: str, after: float) -> CronSim:
    return CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(timezone)))


class NewSchedule(Options):
    name: Name
    corpus: Name
    cron: str
    """Five fields: minute, hour, day of the month, month and day of the week."""
    timezone: str = "UTC"
    """An IANA name such as Europe/Berlin."""

    @model_validator(mode="after")
    def _runs(self) -> Self:
        if len(self.cron.split()) != 5:
            raise ValueError(f"cron needs five fields, not {len(self.cron.split())}; {CRON_FORM}")
        try:
            next(runs(self.cron, self.timezone, datetime.now().timestamp()))
        except CronSimError as error:
            raise ValueError(f"cron is not valid ({str(error).lower()}); {CRON_FORM}") from None
        except StopIteration:
            raise ValueError(f"cron names a time that never comes; {CRON_FORM}") from None
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"unknown time zone {self.timezone!r}; give a name such as Europe/Berlin"
            ) from None
        return self


class Schedule(Model):
    name: str
    corpus: str
    cron: str
    timezone: str
    paused: bool
    next_runs: list[Time]


def _describe(row: Record) -> Schedule:
    coming = [] if row.due is None else list(islice(runs(row.cron, row.timezone, row.due - 1), 3))
    return Schedule(paused=row.due is None, next_runs=coming, **row._asdict())


def _next_run(connection: Connection, cron: str, timezone: str) -> float:
    return next(runs(cron, timezone, connection.execute(select(Now())).scalar_one())).timestamp()


def fire_due(store: Store) -> None:
    with store.db.read() as connection:
        due = connection.execute(select(schedules, Now().label("now")).where(schedules.c.due <= Now())).all()
    for schedule in due:
        _fire(store, schedule)


def _fire(store: Store, schedule: Record) -> None:
    """All runs that have come due collapse into one, which is left out if the last audit still runs."""
    later = islice(runs(schedule.cron, schedule.timezone, schedule.due), MOST_COUNTED)
    passed = sum(1 for _ in takewhile(lambda time: time.timestamp() <= schedule.now, later))
    about = {"corpus": schedule.corpus, "schedule": schedule.name}
    try:
        job, problem = new_audit(store, f"schedule:{schedule.name}", schedule.corpus), None
    except WiremarkError as error:
        job, problem = {}, str(error)
    with store.db.write() as connection:
        advance = update(schedules).where(schedules.c.name == schedule.name, schedules.c.due == schedule.due)
        following = next(runs(schedule.cron, schedule.timezone, schedule.now)).timestamp()
        if not connection.execute(advance.values(due=following)).rowcount:
            return
        if problem:
            log.error("schedule %s could not start its audit: %s", schedule.name, problem)
            outbox.announce(connection, "audit.failed", error=problem, **about)
        elif other := running_audit(connection, schedule.corpus):
            outbox.announce(
                connection, "audit.missed", runs=passed + 1, error=f"job {other} still runs", **about
            )
        else:
            start_audit(connection, job | {"schedule": schedule.name, "due": schedule.due})
            if passed or schedule.now - schedule.due > GRACE_SECONDS:
                reason = f"no dispatcher was running; job {job['id']} runs now instead"
                outbox.announce(connection, "audit.missed", runs=passed + 1, error=reason, **about)


@operation("POST", "/schedules", Role.ADMIN)
def add_schedule(caller: Caller, new: NewSchedule) -> Schedule:
    with caller.store.db.write() as connection:
        named.find(connection, corpora, new.corpus)
        named.add(
            connection, schedules, due=_next_run(connection, new.cron, new.timezone), **new.model_dump()
        )
        return _describe(named.find(connection, schedules, new.name))


@operation("GET", "/schedules", Role.AUDITOR)
def list_schedules(caller: Caller) -> list[Schedule]:
    with caller.store.db.read() as connection:
        return [_describe(row) for row in connection.execute(select(schedules).order_by(schedules.c.name))]


@operation("POST", "/schedules/{name}/pause", Role.ADMIN)
def pause_schedule(caller: Caller, name: str) -> Schedule:
    with caller.store.db.write() as connection:
        connection.execute(update(schedules).where(schedules.c.name == name).values(due=None))
        return _describe(named.find(connection, schedules, name))


@operation("POST", "/schedules/{name}/resume", Role.ADMIN)
def resume_schedule(caller: Caller, name: str) -> Schedule:
    """The runs that fell in the pause are not made up."""
    with caller.store.db.write() as connection:
        row = named.find(connection, schedules, name)
        paused = update(schedules).where(schedules.c.name == name, schedules.c.due.is_(None))
        connection.execute(paused.values(due=_next_run(connection, row.cron, row.timezone)))
        return _describe(named.find(connection, schedules, name))


@operation("DELETE", "/schedules/{name}", Role.ADMIN)
def remove_schedule(caller: Caller, name: str) -> Schedule:
    with caller.store.db.write() as connection:
        schedule = _describe(named.find(connection, schedules, name))
        connection.execute(delete(schedules).where(schedules.c.name == name))
        return schedule
