"""Clearing away what jobs leave behind."""

import logging

from ..db import chunks, jobs, presence
from ..db.bins import DAY
from .store import Store
from .submission import BROKEN_OFF

log = logging.getLogger(__name__)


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
    if frozen := store.db.evict_frozen(store.settings.lease_seconds):
        log.warning("ended %d database sessions whose processes went silent in a transaction", frozen)
    with store.db.read() as connection:
        if not chunks.any_expired(connection):  # Spares SQLite's one write lock.
            return 0
    with store.db.write() as connection:
        expired = chunks.take_back_expired(connection)
        presence.count_incidents(connection, "lease_expiries", len(expired))
    for chunk, job in expired:
        log.warning("took back a chunk from a worker that went silent", extra={"job": job, "chunk": chunk})
    return len(expired)
