"""`wiremark job`."""

from collections.abc import Iterable
from typing import Any, get_args

import click

from ..service import Job, JobQuery, Row
from ..service.jobs import State
from ..service.rows import Kind
from . import options
from .following import conclude, follow, queued, show_json, summarise
from .marking import show_texts
from .output import listing, note, row_table

COLUMNS = ("id", "kind", "state", "done", "total", "caller", "created", "verdicts")

job_id = click.argument("id")


@click.group()
def job() -> None:
    """Follow jobs and read their results."""


@job.command("list")
@click.option("--state", type=click.Choice(get_args(State)), help="Only jobs in this state.")
@click.option("--kind", type=click.Choice(get_args(Kind)), help="Only jobs of this kind.")
@click.option("--corpus", metavar="NAME", help="Only this corpus's audits.")
@click.option("--before", metavar="ID", help="Only jobs older than this one.")
@click.option("--limit", type=int, help="Default: 50.")
@options.as_json
def list_jobs(as_json: bool, **query: Any) -> None:
    """List jobs, newest first."""
    listing(options.client().list_jobs(options.build(JobQuery, query)), as_json, COLUMNS, "No jobs.")


@job.command()
@job_id
@options.as_json
def show(id: str, as_json: bool) -> None:
    """Show a job's state, progress and summary."""
    found = options.client().job(id)
    listing([found], as_json, COLUMNS)
    if found.ended and not as_json:
        summarise(found)
    if (found.error or found.waiting_for) and not as_json:
        note(found.error or f"The job is waiting for {found.waiting_for}.")


def _wait(id: str, as_json: bool) -> None:
    client = options.client()
    ended = follow(lambda progress: client.wait(id, progress))
    if as_json:
        show_json(ended, client.results(id))
    conclude(ended)


@job.command()
@job_id
@options.as_json
def wait(id: str, as_json: bool) -> None:
    """Wait for a job, or resume an interrupted one. With --json, print its results."""
    _wait(id, as_json)


def _show_rows(found: Job, rows: Iterable[Row]) -> None:
    if found.kind == "detect":
        row_table(rows, empty="No results.")
    else:
        show_texts(found, rows)


@job.command()
@job_id
@options.as_json
def results(id: str, as_json: bool) -> None:
    """Print a job's results in input order."""
    client = options.client()
    found = client.job(id)
    (show_json if as_json else _show_rows)(found, client.results(id))
    if found.state != "done":
        note(f"The job is {found.state}, with {found.done:,} of {found.total:,} items done.")


@job.command()
@job_id
@options.as_json
def cancel(id: str, as_json: bool) -> None:
    """Stop a job. Its results so far stay."""
    listing([options.client().cancel(id)], as_json, COLUMNS)


@job.command()
@job_id
@options.no_wait
@options.as_json
def retry(id: str, no_wait: bool, as_json: bool) -> None:
    """Run a job's failed and unfinished items again."""
    reopened = options.client().retry(id)
    if no_wait:
        queued(reopened)
    else:
        _wait(id, as_json)
