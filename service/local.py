"""The client that works on the store directly. Whoever can open the store is its admin."""

import getpass
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..db import jobs as stored_jobs
from . import corpora, inputs, jobs, reports, submission, upkeep, webhooks
from .client import Client, Progress
from .inputs import Input
from .jobs import Job
from .operation import Caller, Operation, P, R, Role
from .reports import ReportOptions
from .runner import POLL_SECONDS, Runner
from .settings import Settings
from .specs import Spec
from .store import Store

REPORT_SECONDS = 0.25


class LocalClient(Client):
    def __init__(self, settings: Settings | None = None) -> None:
        self.store = Store(settings or Settings.load())
        self.caller = Caller(self.store, f"local:{_user()}", Role.ADMIN)

    def call(self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return operation(self.caller, *args, **kwargs)

    def _submit(self, given: Iterable[Input], spec: Spec, waits: bool, key: str | None) -> Job:
        # Workers may be on other machines, so only a job that runs here reads its files in place.
        # A key stands for the files' bytes, however the job is run.
        parts = inputs.parts(given, spec.reading, carry=not waits or key is not None)
        return self.job(submission.submit(self.caller, spec, parts, local=waits, idempotency_key=key))

    def _audit(self, corpus: str) -> Job:
        return self.job(corpora.audit(self.caller, corpus, "local"))

    def wait(self, job: str, progress: Progress | None = None) -> Job:
        self.job(job)
        with self._reporting(job, progress), Runner(self.store, job) as runner:
            while (ours := self._is_ours(job)) is not None:
                if ours:
                    runner.advance()
                else:
                    time.sleep(POLL_SECONDS)
        upkeep.tidy(self.store)
        webhooks.deliver_due(self.store)
        return self.job(job)

    def _is_ours(self, job: str) -> bool | None:
        """Whether no server will run the job; none once it has ended."""
        with self.store.db.read() as connection:
            row = stored_jobs.get(connection, job)
            if row is None or row.state in stored_jobs.ENDED:
                return None
            return row.lane == "local" or jobs.unserved(connection, row) is not None

    @contextmanager
    def _reporting(self, job: str, progress: Progress | None) -> Iterator[None]:
        """From a thread, since this one may be busy with a long chunk."""
        done = threading.Event()

        def report(show: Progress) -> None:
            while not done.wait(REPORT_SECONDS):
                show(self.job(job).model_copy(update={"waiting_for": None}))

        if progress:
            progress(self.job(job).model_copy(update={"waiting_for": None}))
            (thread := threading.Thread(target=report, args=[progress], daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            if progress:
                thread.join()

    def report(self, job: str, options: ReportOptions | None = None) -> Iterator[bytes]:
        return reports.report(self.caller, job, options or ReportOptions())

    def close(self) -> None:
        self.store.db.close()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "unknown"
