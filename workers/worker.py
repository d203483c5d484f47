"""One worker process: a Celery worker that runs a chunk for each message."""

import logging
import math
import sys
import threading
import time

from ..db import chunks
from ..db.database import outage
from ..service import children, logs
from ..service.execution import run_chunk
from ..service.leases import RETRY_SECONDS
from ..service.store import Store
from ..service.watchdog import watched
from .broker import LANES, TASK, make_app
from .loops import Loop, Presence

log = logging.getLogger(f"{__package__}.worker")

# Bulk work goes on, however many interactive jobs keep arriving.
INTERACTIVE_TURNS = 20


class Worker:
    def __init__(self, store: Store, name: str, queue: str, device: str, stopping: threading.Event) -> None:
        self.store, self.name, self.queue, self.device, self.stopping = store, name, queue, device, stopping
        self._busy = threading.Lock()
        self._last_message = time.monotonic()

    def serve(self) -> None:
        self.store.vault  # noqa: B018  With a wrong master secret it must not pass for a worker.
        app = make_app(self.store.settings)

        @app.task(name=TASK)  # type: ignore[untyped-decorator]
        def woken(chunk: int) -> None:
            self._last_message = math.inf
            self._woken(chunk)
            self._last_message = time.monotonic()

        Presence(self.store, self.name, self.queue).start()
        Loop("looking for work", self.store.settings.lease_seconds, self._help_itself).start()
        threading.Thread(target=self._drain, daemon=True).start()
        app.WorkController(
            hostname=self.name,
            queues=[f"{self.queue}.{lane}" for lane in LANES],
            pool_cls="solo",
            concurrency=1,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
        self.stopping.set()  # Celery gave up, so make way for a new process.
        self._drain()

    def _help_itself(self) -> None:
        """So that work goes on when the broker or the dispatcher is away."""
        silence = self.store.settings.lease_seconds
        while time.monotonic() - self._last_message > silence and (found := self._next_in_line()):
            self._woken(found[0])

    def _drain(self) -> None:
        """Celery's own shutdown would wait for a frozen broker, and nothing here needs it."""
        self.stopping.wait()
        with self._busy:
            children.leave(self.store, self.name)

    def _woken(self, chunk: int) -> None:
        """Nothing may escape to Celery, which would log the exception's message."""
        told = ""
        with self._busy:
            while not self.stopping.is_set():
                try:
                    return self._work(chunk)
                except Exception as error:
                    if (reason := logs.explained(error)) != told:
                        log.warning("cannot work: %s", told := reason, extra={"chunk": chunk})
                    if not outage(error):
                        self.stopping.set()  # To be replaced.
                    time.sleep(RETRY_SECONDS)

    def _work(self, chunk: int) -> None:
        for _ in range(INTERACTIVE_TURNS):
            if (urgent := self._next_in_line(("interactive",))) is None:
                break
            self._run(urgent[0])
            if urgent[0] == chunk:
                return
        self._run(chunk)

    def _run(self, chunk: int) -> None:
        if self.stopping.is_set():
            return
        with watched(self.store.settings.stall_seconds):
            sound = run_chunk(self.store, chunk, self.device, self._next_in_line, self.name, patient=True)
        if not sound and self.device != "cpu":
            self.stopping.set()  # After a CUDA error, every later call in the process fails too.

    def _next_in_line(self, lanes: tuple[str, ...] = LANES) -> tuple[int, str] | None:
        if self.stopping.is_set():
            return None
        with self.store.db.read() as connection:
            return next(
                filter(None, (chunks.next_in_lane(connection, self.queue, lane) for lane in lanes)), None
            )


def main(name: str, blame: str, queue: str, device: str) -> None:
    logs.configure(server=True)
    with children.supervised(name, blame, stopping := threading.Event()) as store:
        Worker(store, name, queue, device, stopping).serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
