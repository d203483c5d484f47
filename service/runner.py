"""Running one job's chunks without a server: in this process, or for a large job in one process a core."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import TracebackType
from typing import Self

from ..core.errors import WiremarkError
from ..db import chunks, jobs
from .execution import run_chunk
from .settings import Settings
from .store import Store
from .upkeep import take_back_leases

# Fewer chunks than this are done sooner than new processes would start.
CHUNKS_WORTH_PROCESSES = 8
POLL_SECONDS = 0.1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_each(threads: int) -> dict[str, str]:
    """Processes that each use every core only get in each other's way."""
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
    return dict.fromkeys(names, str(threads))


def run_next(store: Store, job: str) -> bool:
    """Run the job's next chunk; false if none waits."""

    def next_in_line() -> tuple[int, str] | None:
        with store.db.read() as connection:
            chunk = chunks.next_of_job(connection, job)
        return None if chunk is None else (chunk, job)

    if found := next_in_line():
        run_chunk(store, found[0], next_in_line=next_in_line)
    return found is not None


class Runner:
    def __init__(self, store: Store, job: str) -> None:
        self.store, self.job = store, job
        self.children: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        for child in self.children:
            child.terminate()
        for child in self.children:
            child.wait()

    def advance(self) -> None:
        """Do some of the work, or wait a moment for those who do."""
        with self.store.db.read() as connection:
            job = jobs.get(connection, self.job)
            waiting = chunks.next_of_job(connection, self.job) is not None
        assert job is not None
        if any(child.poll() == 1 for child in self.children):
            raise WiremarkError(f"a worker process failed; resume with `wiremark job wait {self.job}`")
        large = job.kind != "generate" and job.open_chunks >= CHUNKS_WORTH_PROCESSES
        if not waiting:
            take_back_leases(self.store)
        elif large or self.children:
            self.children = [child for child in self.children if child.poll() is None]
            self.children += [
                self._start() for _ in range(min(cores(), job.open_chunks) - len(self.children))
            ]
        elif run_next(self.store, self.job):
            return
        time.sleep(POLL_SECONDS)

    def _start(self) -> subprocess.Popen[bytes]:
        environment = os.environ | self.store.settings.environment() | threads_each(1)
        # In a group of its own, so that Ctrl-C reaches it only once, through `terminate`.
        command = [sys.executable, "-P", "-m", f"{__package__}.runner", self.job, str(os.getpid())]
        return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, process_group=0)


def _child(job: str, parent: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its lease is given back.
    with suppress(KeyboardInterrupt):
        store = Store(Settings.load())
        while os.getppid() == int(parent) and run_next(store, job):
            pass
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if __name__ == "__main__":
    _child(*sys.argv[1:])
