"""The processes that run chunks, from the parent's side and from their own.

They share no pipe or lock, so any of them can die at any moment without harm to the rest. Each has a name
that its leases carry and that its replacement inherits.
"""

import faulthandler
import gc
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import psutil
from sqlalchemy.exc import SQLAlchemyError

from ..db import chunks, presence
from . import logs
from .settings import Settings
from .store import Store

log = logging.getLogger(__name__)

FAILED = 2
"""The exit status of a process that could not work at all."""
# What is added to the attempts at a dead process's chunks. SIGKILL may be for memory, or for no reason.
BLAME_FOR_CRASH, BLAME_FOR_KILL, NO_BLAME = 2, 0, -1
BLAME: dict[int, int | None] = {0: None, FAILED: None, -signal.SIGALRM: NO_BLAME} | dict.fromkeys(
    (-signal.SIGKILL, -signal.SIGTERM), BLAME_FOR_KILL
)
HAND_BACK_SECONDS = 5


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_each(threads: int) -> dict[str, str]:
    """Processes that each use every core only get in each other's way."""
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
    return dict.fromkeys(names, str(threads))


def process_name(role: str) -> str:
    return f"{role}-{os.getpid()}-{secrets.token_hex(3)}@{socket.gethostname()}"


class Child:
    """Runs `python -m module name blame *arguments`, which hands the first two to `supervised`."""

    def __init__(
        self, settings: Settings, module: str, arguments: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self.name, self._settings = process_name(arguments[0]), settings
        self._module, self._arguments = module, arguments
        self._environment = {**environment, **os.environ, **settings.environment()}
        self._blame: int | None = None
        self.start()

    def start(self) -> None:
        blame = "" if self._blame is None else str(self._blame)
        # In a group of its own, so that Ctrl-C reaches only the parent.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", self._module, self.name, blame, *self._arguments],
            env=self._environment,
            stdin=subprocess.PIPE,
            process_group=0,
        )
        self.started = self._awake = time.monotonic()

    def status(self) -> int | None:
        """None while it runs. One that stays frozen past its lease is killed, which frees its locks."""
        if self.process.returncode is not None:
            return self.process.returncode
        if (status := self.process.poll()) is not None:
            self._blame = BLAME.get(status, BLAME_FOR_CRASH)
        elif psutil.Process(self.process.pid).status() != psutil.STATUS_STOPPED:
            self._awake = time.monotonic()
        elif time.monotonic() - self._awake > self._settings.lease_seconds:
            self.process.kill()
            status, self._blame = self.process.wait(), NO_BLAME
        if status is not None:
            self.dismiss()
        return status

    def dismiss(self) -> None:
        """Closing its standard input tells it to leave at once. So does the parent's death, of any kind."""
        assert self.process.stdin
        self.process.stdin.close()


def stop(children: Sequence[Child], drain_seconds: float) -> None:
    """Let them finish their chunks for a while, then have them hand those back, and last of all kill them."""
    try:
        for child in children:
            child.process.terminate()
        _wait(children, drain_seconds)
    finally:
        for child in children:
            child.dismiss()
        _wait(children, HAND_BACK_SECONDS)
        for child in children:
            child.process.kill()
            child.process.wait()


def _wait(children: Sequence[Child], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with suppress(subprocess.TimeoutExpired):
        for child in children:
            child.process.wait(deadline - time.monotonic())


@contextmanager
def supervised(name: str, blame: str, stopping: threading.Event) -> Iterator[Store]:
    """A child's life. `stopping` is set when it should take no more chunks."""
    gc.freeze()  # What the imports made stays, and a chunk's many small objects form no cycles.
    gc.set_threshold(50_000)
    faulthandler.enable(all_threads=False)
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    opened: list[Store] = []
    threading.Thread(target=_leave_when_dismissed, args=[name, stopping, opened], daemon=True).start()
    try:
        opened.append(store := Store(Settings.load()))
        if blame:
            _clear_up(store, name, int(blame))
        yield store
    except Exception as error:
        log.error("a worker process failed: %s", logs.explained(error))
        sys.exit(FAILED)


def _clear_up(store: Store, name: str, blame: int) -> None:
    """The last process of this name died, and its chunks need not wait for their leases to run out."""
    with store.db.write() as connection:
        left = chunks.take_back_from(connection, name, blame)
        chunks.forget_messages(connection)  # It may have taken one with it.
        presence.count_incidents(connection, "worker_deaths")
    for chunk, job in left:
        log.warning("took back a chunk from a process that died", extra={"job": job, "chunk": chunk})


def _leave_when_dismissed(name: str, stopping: threading.Event, opened: list[Store]) -> None:
    os.read(0, 1)
    stopping.set()
    if opened:
        leave(opened[0], name)
    os._exit(0)


def leave(store: Store, name: str) -> None:
    """From any thread: hand back the chunks, and end this process."""
    signal.alarm(HAND_BACK_SECONDS)  # Ends it if the database keeps it waiting.
    with suppress(SQLAlchemyError), store.db.write() as connection:
        chunks.take_back_from(connection, name, NO_BLAME)
        chunks.forget_messages(connection)
        presence.leave(connection, name)
    os._exit(0)
