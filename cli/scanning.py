"""`wiremark detect`."""

from collections.abc import Iterable
from typing import Any

import click

from ..service import Detect, Job, Row, Verdict
from . import options
from .following import run_job, show_json
from .output import note, row_table

LISTED_IN_FULL = 100
NOTEWORTHY = {Verdict.WATERMARKED, Verdict.POSSIBLE, Verdict.ERROR}


def show_scan(job: Job, rows: Iterable[Row]) -> None:
    if job.done <= LISTED_IN_FULL:
        row_table(rows)
        return
    if job.verdicts.keys() & NOTEWORTHY:
        row_table(row for row in rows if row.verdict in NOTEWORTHY)
    note(f"Only flags, possible marks and errors are listed; `wiremark job results {job.id}` lists all.")


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--profile",
    "profiles",
    metavar="NAME",
    multiple=True,
    help="Scan only for this profile. Default: all that are enabled.",
)
@options.alpha
@options.reading
@options.no_wait
@options.idempotency_key
@options.as_json
def detect(inputs: tuple[str, ...], no_wait: bool, key: str | None, as_json: bool, **spec: Any) -> None:
    """Scan files, folders, fsspec URLs or standard input (-) for marks."""
    detect, show = options.build(Detect, spec), show_json if as_json else show_scan
    run_job(options.client(), options.files(inputs), detect, no_wait, key, show)
