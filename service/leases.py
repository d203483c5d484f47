"""The leases that one worker holds, renewed in the background."""

import logging
import threading
import time
from contextlib import suppress
from types import TracebackType
from typing import Self

from sqlalchemy.exc import SQLAlchemyError

from ..db import chunks
from ..db.chunks import Lease, LeaseLost
from ..db.database import outage
from .store import Store

log = logging.getLogger(__name__)

# Renewing is also how a worker learns that its job was cancelled.
LONGEST_BEAT_SECONDS = 2
RETRY_SECONDS = 1
# A chunk that has changed hands this often may keep the heartbeat from running, in one long native call.
RESTLESS_FENCE = 8


class Leases:
    def __init__(self, store: Store, holder: str | None = None, patient: bool = False) -> None:
        """A `patient` worker waits out an outage of the database to hand back what it could not finish."""
        self.store, self._holder, self._patient = store, holder, patient
        self.held: set[Lease] = set()
        self._lost: set[Lease] = set()
        self._done = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._heart.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        """What is still held or was lost has not killed this process, so the attempt doesn't count."""
        self._done.set()
        self._heart.join()
        for lease in self.held | self._lost:
            while not self._hand_back(lease) and self._patient:
                time.sleep(RETRY_SECONDS)

    def claim(self, chunk: int, fresh: bool = False) -> Lease | None:
        with self.store.db.write() as connection:
            lease = chunks.claim(connection, chunk, self.store.settings.lease_seconds, fresh, self._holder)
            if lease and lease.fence > RESTLESS_FENCE:
                chunks.renew(connection, lease, self._seconds(lease))
        if lease:
            self.held.add(lease)
        return lease

    def release(self, lease: Lease) -> None:
        """After an attempt that does count."""
        self.held.discard(lease)
        with suppress(LeaseLost), self.store.db.write() as connection:
            chunks.release(connection, lease)

    def _hand_back(self, lease: Lease) -> bool:
        try:
            with self.store.db.write() as connection:
                chunks.refund(connection, lease)
                with suppress(LeaseLost):
                    chunks.release(connection, lease)
        except SQLAlchemyError as error:
            return not outage(error)
        return True

    def _seconds(self, lease: Lease) -> float:
        settings = self.store.settings
        return max(settings.lease_seconds, settings.stall_seconds if lease.fence > RESTLESS_FENCE else 0)

    def _beat(self) -> None:
        while not self._done.wait(min(self.store.settings.lease_seconds / 3, LONGEST_BEAT_SECONDS)):
            for lease in list(self.held):
                try:
                    with self.store.db.write() as connection:
                        chunks.renew(connection, lease, self._seconds(lease))
                except LeaseLost:
                    self._lost |= self.held & {lease}
                    self.held.discard(lease)
                except SQLAlchemyError as error:
                    reason = outage(error) or type(error).__name__
                    log.warning(
                        "cannot renew a lease: %s", reason, extra={"job": lease.job, "chunk": lease.id}
                    )
