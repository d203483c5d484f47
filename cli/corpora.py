"""`wiremark corpus` and `wiremark schedule`."""

from typing import Any

import click

from ..service import NewCorpus, NewSchedule, WiremarkError
from . import options
from .following import conclude, follow, queued, show_json
from .output import listing

CORPUS_COLUMNS = ("name", "location", "audited", "report")
CHANGE_COLUMNS = ("change", "verdict", "id", "source")
SCHEDULE_COLUMNS = ("name", "corpus", "cron", "timezone", "paused", "next_runs")


@click.group()
def corpus() -> None:
    """Register folders or buckets, and audit them again and again."""


@corpus.command("add")
@options.name
@click.argument("location")
@options.alpha
@options.reading
@options.as_json
def add_corpus(as_json: bool, **new: Any) -> None:
    """Register a folder or an fsspec URL that the workers can read."""
    listing([options.client().add_corpus(options.build(NewCorpus, new))], as_json, CORPUS_COLUMNS)


@corpus.command("list")
@options.as_json
def list_corpora(as_json: bool) -> None:
    """List the corpora, each with its latest report."""
    listing(options.client().list_corpora(), as_json, CORPUS_COLUMNS, "No corpora yet.")


@corpus.command()
@options.name
@options.no_wait
@options.as_json
def scan(name: str, no_wait: bool, as_json: bool) -> None:
    """Audit a corpus and list what changed. With --json, print the rescanned documents' results."""
    client = options.client()
    if no_wait:
        queued(client.queue_audit(name))
        return
    job = follow(lambda progress: client.audit(name, progress))
    if as_json:
        show_json(job, client.results(job.id))
    elif job.report:
        listing(
            client.changes(job.id),
            False,
            CHANGE_COLUMNS,
            "Nothing is newly flagged, cleared, changed or gone.",
        )
    conclude(job)


@corpus.command()
@options.name
@click.option("--job", metavar="ID", help="An earlier audit. Default: the latest.")
@options.as_json
def changes(name: str, job: str | None, as_json: bool) -> None:
    """List what an audit found newly flagged, cleared, changed or gone."""
    client = options.client()
    if not (job := job or client.corpus(name).last_audit):
        raise WiremarkError(f"corpus {name!r} has no finished audit; run `wiremark corpus scan {name}`")
    if client.job(job).corpus != name:
        raise WiremarkError(
            f"job {job} is not an audit of {name!r}; `wiremark job list --corpus {name}` lists those"
        )
    listing(client.changes(job), as_json, CHANGE_COLUMNS, "No changes.")


@corpus.command()
@options.name
@options.as_json
def flags(name: str, as_json: bool) -> None:
    """List all the documents that stand flagged in a corpus."""
    listing(options.client().flags(name), as_json, ("profile", "job", "id", "source"), "No flags.")


@corpus.command("remove")
@options.name
@options.as_json
def remove_corpus(name: str, as_json: bool) -> None:
    """Forget a corpus. Its files and its history stay."""
    listing([options.client().remove_corpus(name)], as_json, CORPUS_COLUMNS)


@click.group()
def schedule() -> None:
    """Audit corpora at set times, while `wiremark serve` runs."""


@schedule.command()
@options.name
@click.option("--corpus", required=True, metavar="NAME", help="The corpus to audit.")
@click.option(
    "--cron", required=True, metavar="EXPR", help="Minute, hour, day, month and weekday, quoted: '0 2 * * *'."
)
@click.option("--timezone", metavar="TZ", help="Such as Europe/Berlin. Default: UTC.")
@options.as_json
def add(as_json: bool, **new: Any) -> None:
    """Add a schedule."""
    listing([options.client().add_schedule(options.build(NewSchedule, new))], as_json, SCHEDULE_COLUMNS)


@schedule.command("list")
@options.as_json
def list_schedules(as_json: bool) -> None:
    """List the schedules with their next runs."""
    listing(options.client().list_schedules(), as_json, SCHEDULE_COLUMNS, "No schedules yet.")


@schedule.command()
@options.name
@options.as_json
def pause(name: str, as_json: bool) -> None:
    """Pause a schedule."""
    listing([options.client().pause_schedule(name)], as_json, SCHEDULE_COLUMNS)


@schedule.command()
@options.name
@options.as_json
def resume(name: str, as_json: bool) -> None:
    """Resume a schedule from its next time."""
    listing([options.client().resume_schedule(name)], as_json, SCHEDULE_COLUMNS)


@schedule.command()
@options.name
@options.as_json
def remove(name: str, as_json: bool) -> None:
    """Remove a schedule."""
    listing([options.client().remove_schedule(name)], as_json, SCHEDULE_COLUMNS)
