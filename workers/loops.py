"""Background loops that outlive an outage of the database or the broker."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from kombu.exceptions import OperationalError as BrokerError
from sqlalchemy.exc import SQLAlchemyError

from ..db import presence
from ..service import logs
from ..service.store import Store

log = logging.getLogger(__name__)

AFTER_FAILURE_SECONDS = 2


class Loop(threading.Thread):
    def __init__(self, name: str, seconds: float, step: Callable[[], object]) -> None:
        super().__init__(name=name, daemon=True)
        self._seconds, self._step = seconds, step
        self._stopping, self._woken = threading.Event(), threading.Event()

    def run(self) -> None:
        failing = ""  # An outage is logged when it begins and ends, not at every try.
        while not self._stopping.is_set():
            try:
                self._step()
                if failing:
                    log.info("%s works again", self.name)
                failing = ""
            except Exception as error:
                reason = f"the broker: {error}" if isinstance(error, BrokerError) else logs.explained(error)
                if reason != failing:
                    log.warning("%s failed, and will be tried again: %s", self.name, reason)
                failing = reason
                self._stopping.wait(AFTER_FAILURE_SECONDS)
            self._woken.wait(self._seconds)
            self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        if self.is_alive():
            self.join(timeout=5)


class Presence(Loop):
    """Tells the store that this process serves a queue, or dispatches."""

    def __init__(self, store: Store, process: str, serves: str) -> None:
        def announce() -> None:
            with store.db.write() as connection:
                presence.announce(connection, process, serves, slots=1)

        super().__init__("the heartbeat", presence.BEAT_SECONDS, announce)
        self._store, self._process = store, process

    def stop(self) -> None:
        super().stop()
        with suppress(SQLAlchemyError), self._store.db.write() as connection:
            presence.leave(connection, self._process)
