"""Running one job's chunks without a server: in this process, or in others if it is large or could crash."""

import math
import sys
import threading
import time
from types import TracebackType
from typing import Self

from ..core.documents import needs_parser
from ..core.errors import WiremarkError
from ..db import audits, chunks, jobs
from ..db.database import Record
from . import bundles, children, logs
from .children import Child, cores, threads_each
from .execution import SPLIT_AFTER, run_chunk
from .store import Store
from .upkeep import take_back_leases
from .watchdog import watched

# Fewer chunks than this are done sooner than new processes would start and load what they need.
CHUNKS_WORTH_PROCESSES = {"detect": 16, "embed": 8, "generate": math.inf}
# Listing this many files takes long enough for a process to start meanwhile.
FILES_WORTH_A_HEAD_START = 5000
POLL_SECONDS = 0.02


def run_next(store: Store, job: str, holder: str | None = None) -> bool:
    """Run the job's next chunk; false if none waits."""

    def next_in_line() -> tuple[int, str] | None:
        with store.db.read() as connection:
            chunk = chunks.next_of_job(connection, job)
        return None if chunk is None else (chunk.id, job)

    if found := next_in_line():
        run_chunk(store, found[0], next_in_line=next_in_line, holder=holder)
    return found is not None


class Runner:
    def __init__(self, store: Store, job: str) -> None:
        self.store, self.job = store, job
        self.children: list[Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        children.stop(self.children, 0)

    def advance(self) -> None:
        """Do some of the work, or wait a moment for those who do."""
        with self.store.db.read() as connection:
            job = jobs.get(connection, self.job)
            chunk = chunks.next_of_job(connection, self.job)
        assert job is not None
        for child in self.children:
            if (status := child.status()) == children.FAILED:
                raise WiremarkError(f"a worker process failed; resume with `wiremark job wait {self.job}`")
            if status is not None:
                child.start()
        if chunk is None:
            take_back_leases(self.store)
        elif wanted := self._processes_for(job, chunk):
            self._hire(wanted, threads=cores() if wanted == 1 else 1)
        else:
            if chunk.start == chunks.PLANNING.start and self._is_large(job.corpus):
                self._hire(1, threads=1)
            if run_next(self.store, self.job):
                return
        time.sleep(POLL_SECONDS)

    def _processes_for(self, job: Record, chunk: Record) -> int:
        """How many other processes should do the work. With none, this one does."""
        many = job.open_chunks >= CHUNKS_WORTH_PROCESSES[job.kind]
        if not (self.children or (many and not chunk.attempts) or self._risky(chunk)):
            return 0
        shared = not chunk.attempts and (many or job.kind == "detect")
        return min(cores(), job.open_chunks) if shared else 1

    def _is_large(self, corpus: str) -> bool:
        with self.store.db.read() as connection:
            return audits.has_files(connection, corpus, FILES_WORTH_A_HEAD_START)

    def _risky(self, chunk: Record) -> bool:
        """A crash or a hang here would take the caller's program with it."""
        if chunk.attempts >= SPLIT_AFTER:
            return True
        if chunk.start == chunks.PLANNING.start:
            return False
        entries = bundles.load(self.store, self.job, chunk.start, chunk.stop)
        return any(needs_parser(entry.part) for _, entry in entries)

    def _hire(self, number: int, threads: int) -> None:
        for _ in range(number - len(self.children)):
            self.children.append(
                Child(self.store.settings, f"{__package__}.runner", [self.job], threads_each(threads))
            )


def _child(name: str, blame: str, job: str) -> None:
    logs.configure(server=False)
    with children.supervised(name, blame, stopping := threading.Event()) as store:
        while not stopping.is_set():
            with watched(store.settings.stall_seconds):
                if not run_next(store, job, name):
                    stopping.wait(POLL_SECONDS)


if __name__ == "__main__":
    _child(*sys.argv[1:])
