"""The one interface that programs and the command line use, whether the store is here or behind a server."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

from . import (
    admin_log,
    corpora,
    evidence,
    history,
    jobs,
    profiles,
    report_key,
    retention,
    schedules,
    status,
    tokens,
    transfer,
    webhooks,
)
from .admin_log import LogEntry, LogQuery
from .corpora import Change, Flag
from .history import Filter, Sort, all_rows
from .inputs import Input, Location, Prompt, Text, Upload
from .jobs import Job, Paging
from .operation import Operation, P, R
from .reports import ReportOptions
from .retention import Purge, Purged
from .rows import Row
from .specs import Detect, Embed, Generate, Spec

T = TypeVar("T", covariant=True)

Inputs = Input | Iterable[Input]
Progress = Callable[[Job], None]


class Paged(Protocol[T]):
    @property
    def rows(self) -> Iterable[T]: ...

    @property
    def next(self) -> str | None: ...


class Method(Generic[P, R]):
    """An operation as a typed method of the client."""

    def __init__(self, operation: Operation[P, R]) -> None:
        self.operation = operation

    def __get__(self, client: "Client", owner: object = None) -> Callable[P, R]:
        return partial(client.call, self.operation) if client else self  # type: ignore[return-value]


class Client(ABC):
    job = Method(jobs.get_job)
    list_jobs = Method(jobs.list_jobs)
    results_page = Method(jobs.get_results)
    cancel = Method(jobs.cancel_job)
    retry = Method(jobs.retry_job)
    evidence = Method(evidence.get_evidence)
    status = Method(status.get_status)
    report_key = Method(report_key.get_report_key)

    history_page = Method(history.search_history)
    counts = Method(history.count_history)

    list_profiles = Method(profiles.list_profiles)
    create_profile = Method(profiles.create_profile)
    tune_profile = Method(profiles.tune_profile)
    make_default_profile = Method(profiles.make_default_profile)
    rotate_profile = Method(profiles.rotate_profile)
    disable_profile = Method(profiles.disable_profile)
    enable_profile = Method(profiles.enable_profile)
    export_profile = Method(transfer.export_profile)
    import_profile = Method(transfer.import_profile)

    corpus = Method(corpora.get_corpus)
    list_corpora = Method(corpora.list_corpora)
    add_corpus = Method(corpora.add_corpus)
    remove_corpus = Method(corpora.remove_corpus)
    queue_audit = Method(corpora.queue_audit)
    changes_page = Method(corpora.get_changes)
    flags_page = Method(corpora.get_flags)

    list_schedules = Method(schedules.list_schedules)
    add_schedule = Method(schedules.add_schedule)
    pause_schedule = Method(schedules.pause_schedule)
    resume_schedule = Method(schedules.resume_schedule)
    remove_schedule = Method(schedules.remove_schedule)

    list_webhooks = Method(webhooks.list_webhooks)
    add_webhook = Method(webhooks.add_webhook)
    remove_webhook = Method(webhooks.remove_webhook)

    list_tokens = Method(tokens.list_tokens)
    create_token = Method(tokens.create_token)
    limit_token = Method(tokens.limit_token)
    revoke_token = Method(tokens.revoke_token)

    log_page = Method(admin_log.read_log)
    purge_some = Method(retention.purge)

    @abstractmethod
    def call(self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    @abstractmethod
    def _submit(self, inputs: Iterable[Input], spec: Spec, waits: bool, key: str | None) -> Job:
        """`waits` promises a call of `wait`, so a job may be left for this process to run."""

    def _audit(self, corpus: str) -> Job:
        """An audit that this process will wait for."""
        return self.queue_audit(corpus)

    @abstractmethod
    def wait(self, job: str, progress: Progress | None = None) -> Job:
        """Return once the job has ended. Where no server would run it, it runs here."""

    @abstractmethod
    def report(self, job: str, options: ReportOptions | None = None) -> Iterator[bytes]:
        """A signed report, piece by piece."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def submit(self, inputs: Inputs, spec: Spec, *, idempotency_key: str | None = None) -> Job:
        """Queue a job and return at once. The same request under the same key gives the same job."""
        return self._submit(_several(inputs), spec, waits=False, key=idempotency_key)

    def run(
        self,
        inputs: Inputs,
        spec: Spec,
        progress: Progress | None = None,
        *,
        idempotency_key: str | None = None,
    ) -> Job:
        """Submit a job and wait for it."""
        job = self._submit(_several(inputs), spec, waits=True, key=idempotency_key)
        return job if job.ended else self.wait(job.id, progress)

    def audit(self, corpus: str, progress: Progress | None = None) -> Job:
        """Audit a corpus and wait for it."""
        return self.wait(self._audit(corpus).id, progress)

    def generate(self, prompts: Inputs, spec: Generate | None = None) -> list[Row]:
        return self._rows(prompts, spec or Generate())

    def embed(self, texts: Inputs, spec: Embed | None = None) -> list[Row]:
        return self._rows(texts, spec or Embed())

    def detect(self, texts: Inputs, spec: Detect | None = None) -> list[Row]:
        return self._rows(texts, spec or Detect())

    def _rows(self, inputs: Inputs, spec: Spec) -> list[Row]:
        job = self.run(inputs, spec)
        job.check()
        return list(self.results(job.id))

    def results(self, job: str) -> Iterator[Row]:
        """In input order; of a running job, those that are ready."""
        return _every(partial(self.results_page, job))

    def changes(self, job: str) -> Iterator[Change]:
        return _every(partial(self.changes_page, job))

    def flags(self, corpus: str) -> Iterator[Flag]:
        return _every(partial(self.flags_page, corpus))

    def history(
        self, by: Filter | None = None, limit: int | None = None, sort: Sort = "newest"
    ) -> Iterator[Row]:
        return all_rows(self.history_page, by or Filter(), limit, sort)

    def log(self, query: LogQuery | None = None) -> Iterator[LogEntry]:
        """The admin log, newest first."""
        return _every(lambda paging: self.log_page((query or LogQuery()).model_copy(update=dict(paging))))

    def purge(self, what: Purge) -> Purged:
        """Delete old history for good."""
        total = self.purge_some(what)
        while total.more:
            total = self.purge_some(what).after(total)
        return total


def _several(inputs: Inputs) -> Iterable[Input]:
    return [inputs] if isinstance(inputs, str | Text | Prompt | os.PathLike | Location | Upload) else inputs


def _every(fetch: Callable[[Paging], Paged[T]]) -> Iterator[T]:
    cursor = None
    while True:
        page = fetch(Paging(cursor=cursor))
        yield from page.rows
        if page.next is None or not page.rows:
            return
        cursor = page.next
