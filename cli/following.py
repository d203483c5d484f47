"""Following a job to its end: progress, summary and exit status."""

import sys
import time
from collections.abc import Callable, Iterable
from datetime import timedelta

import click
import orjson

from ..service import Client, Job, Row, Verdict
from ..service.client import Inputs, Progress
from ..service.export import json_lines
from ..service.specs import Spec
from .output import cell, note, write

LOG_SECONDS = 10
BAR = 24


class ProgressLine:
    """A bar on a terminal; elsewhere, a line now and then."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self.live = sys.stderr.isatty()
        self.start = self.shown = time.monotonic()
        self.done_before = 0

    def __call__(self, job: Job) -> None:
        now, earlier, self.job = time.monotonic(), self.job, job
        if earlier is None:
            self.start, self.done_before = now, job.done
        elif self.live:
            click.echo(f"\r{self._line(job, now)}\x1b[K", nl=False, err=True)
        elif now - self.shown >= LOG_SECONDS:
            self.shown = now
            note(self._line(job, now))

    def _line(self, job: Job, now: float) -> str:
        if job.waiting_for:
            return f"waiting for {job.waiting_for}"
        filled = BAR * job.done // max(job.total, job.done, 1)
        line = f"[{'#' * filled:<{BAR}}] {job.done:,}/{job.total:,}"
        if (rate := (job.done - self.done_before) / (now - self.start)) > 0:
            left = timedelta(seconds=max(job.total - job.done, 0) // rate)
            line += f", {rate:,.{0 if rate >= 100 else 1}f}/s, {left} left"
        return line


def follow(run: Callable[[Progress], Job]) -> Job:
    line = ProgressLine()
    try:
        return run(line)
    except KeyboardInterrupt:
        note(
            f"\nInterrupted. Resume with `wiremark job wait {line.job.id}`." if line.job else "\nInterrupted."
        )
        raise click.exceptions.Exit(130) from None
    finally:
        if line.live:
            click.echo("\r\x1b[K", nl=False, err=True)


def queued(job: Job) -> None:
    write([orjson.dumps({"job": job.id}).decode() + "\n"])
    if job.waiting_for:
        note(f"The job is waiting for {job.waiting_for}, or run it here with `wiremark job wait {job.id}`.")


def run_job(
    client: Client,
    inputs: Inputs,
    spec: Spec,
    no_wait: bool,
    key: str | None,
    show: Callable[[Job, Iterable[Row]], None],
) -> None:
    if no_wait:
        queued(client.submit(inputs, spec, idempotency_key=key))
        return
    job = follow(lambda progress: client.run(inputs, spec, progress, idempotency_key=key))
    if job.done:
        show(job, client.results(job.id))
    conclude(job)


def show_json(_: Job, rows: Iterable[Row]) -> None:
    write(json_lines(rows))


def summarise(job: Job) -> None:
    counts = ", ".join(
        f"{job.verdicts[verdict]:,} {verdict}" for verdict in Verdict if verdict in job.verdicts
    )
    note(f"Job {job.id} {job.state}: {counts or ('nothing to rescan' if job.report else 'no results')}.")
    if job.summary and job.summary.skipped:
        note(f"Skipped by type: {cell(job.summary.skipped)}.")
    if _all_skipped(job):
        note("No input was a document that Wiremark reads, so this says nothing about any text.")
    elif job.summary and job.kind == "detect" and job.done > 1:
        note(f"False flags to expect at alpha {job.alpha:g}: {job.summary.expected_false_flags:.2g}.")
        for group in job.summary.groups[:10]:
            examples = ", ".join(group.examples[:3])
            note(f"Group {group.group}: {group.size:,} flags rest on one shared passage ({examples}).")
    if Verdict.NOT_DETECTED in job.verdicts:
        note(f"not_detected means no mark of {', '.join(job.profiles)}, not that a person wrote the text.")
    if job.report:
        note(f"The whole corpus: {cell(job.report.verdicts)}.")
        note(f"Since the last audit: {cell(job.report.model_dump(exclude={'verdicts'}))}.")


def _all_skipped(job: Job) -> bool:
    return job.verdicts.keys() == {Verdict.SKIPPED} and not job.corpus


def conclude(job: Job) -> None:
    """Print the summary and exit with the job's status."""
    if job.done or job.state == "done":
        summarise(job)
    job.check()
    unmarked = job.verdicts.keys() & {Verdict.WEAK, Verdict.TOO_SHORT} or _all_skipped(job)
    if Verdict.ERROR in job.verdicts or (unmarked and job.kind != "detect"):
        raise click.exceptions.Exit(1)
