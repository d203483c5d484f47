"""Clearing away what jobs leave behind."""

from ..db import chunks, jobs
from ..db.results import DAY
from .store import Store
from .submission import BROKEN_OFF


def tidy(store: Store) -> None:
    with store.db.read() as connection:
        abandoned = jobs.abandoned(connection, DAY)
        expired = jobs.with_old_inputs(connection, store.settings.keep_inputs_seconds)
    for job in abandoned:
        with store.db.write() as connection:
            jobs.stop(connection, job, "failed", BROKEN_OFF)
    for job in expired:
        with store.db.write() as connection:
            jobs.forget_inputs(connection, job)


def take_back_leases(store: Store) -> int:
    with store.db.read() as connection:
        if not chunks.any_expired(connection):  # Spares SQLite's one write lock.
            return 0
    with store.db.write() as connection:
        return chunks.take_back_expired(connection)
