"""The leases that one worker holds, renewed in the background."""

import logging
import threading
from contextlib import suppress
from types import TracebackType
from typing import Self

from sqlalchemy.exc import SQLAlchemyError

from ..db import chunks
from ..db.chunks import Lease, LeaseLost
from .store import Store

log = logging.getLogger(__name__)

# Renewing is also how a worker learns that its job was cancelled.
LONGEST_BEAT_SECONDS = 2


class Leases:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.held: set[Lease] = set()
        self._seconds = store.settings.lease_seconds
        self._done = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._heart.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        """What is still held was interrupted through no fault of its own, so the attempt doesn't count."""
        self._done.set()
        self._heart.join()
        for lease in list(self.held):
            with suppress(SQLAlchemyError):
                self.release(lease, lease.attempts - 1)

    def claim(self, chunk: int, fresh: bool = False) -> Lease | None:
        with self.store.db.write() as connection:
            lease = chunks.claim(connection, chunk, self._seconds, fresh)
        if lease:
            self.held.add(lease)
        return lease

    def release(self, lease: Lease, attempts: int) -> None:
        self.held.discard(lease)
        with suppress(LeaseLost), self.store.db.write() as connection:
            chunks.release(connection, lease, attempts)

    def _beat(self) -> None:
        while not self._done.wait(min(self._seconds / 3, LONGEST_BEAT_SECONDS)):
            for lease in list(self.held):
                try:
                    with self.store.db.write() as connection:
                        chunks.renew(connection, lease, self._seconds)
                except LeaseLost:
                    self.held.discard(lease)
                except SQLAlchemyError as error:
                    log.warning("job %s: cannot renew a lease: %s", lease.job, type(error).__name__)
