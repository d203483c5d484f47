"""`wiremark history`."""

from collections.abc import Iterator
from typing import Any, get_args

import click

from ..service import Client, Filter, NotFound, Row, Tally, Verdict, WiremarkError
from ..service.export import csv_lines, json_lines
from ..service.history import Sort
from ..service.rows import Kind
from . import options
from .options import PAGE, TIME_HELP, moment
from .output import ROW_COLUMNS, cell, listing, note, row_table, table, write

BAR = 40


@click.command()
@click.option(
    "--verdict",
    type=click.Choice([verdict.value for verdict in Verdict], case_sensitive=False),
    help="Only results with this verdict.",
)
@click.option("--profile", metavar="NAME", help="This profile's findings, rather than each item's strongest.")
@click.option("--job", metavar="ID", help="Only this job's results.")
@click.option("--kind", type=click.Choice(get_args(Kind)), help="Only the results of such jobs.")
@click.option("--corpus", metavar="NAME", help="Only this corpus's audits.")
@click.option("--caller", metavar="NAME", help="Who submitted: a token's name, local:USER or schedule:NAME.")
@click.option("--since", type=moment, metavar="TIME", help=f"From {TIME_HELP}.")
@click.option("--until", type=moment, metavar="TIME", help="Before this time.")
@click.option("--min-z", type=float, help="Only results with at least this z.")
@click.option("--max-p", type=float, help="Only results with at most this p.")
@click.option("--id", help="One document's timeline.")
@click.option("--sha256", metavar="HASH", help="The 64 hex digits of a text's hash, or of its file's.")
@click.option(
    "--sort",
    type=click.Choice(get_args(Sort)),
    help="strongest puts the smallest p first. Default: newest.",
)
@click.option(
    "--limit", type=click.IntRange(1), help=f"Default: {PAGE} in a table, and all with --json or --csv."
)
@click.option(
    "--count-by",
    type=click.Choice(get_args(Tally.model_fields["by"].annotation)),
    help="Count instead of listing; z gives a histogram.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet.")
@options.as_json
def history(
    sort: Sort | None, limit: int | None, count_by: str | None, as_csv: bool, as_json: bool, **values: Any
) -> None:
    """Search, count or export the results of all jobs."""
    if as_csv and as_json:
        raise click.UsageError("give only one of --csv and --json")
    if count_by and (as_csv or sort or limit):
        raise click.UsageError("--count-by lists no rows, so leave out --csv, --sort and --limit")
    by, client = options.build(Filter, values), options.client()
    _check(client, by)
    if count_by:
        _count(client, options.build(Tally, values | {"by": count_by}), as_json)
        return

    def rows(limit: int | None) -> Iterator[Row]:
        return client.history(by, limit, sort or "newest")

    if as_csv or as_json:
        write((csv_lines if as_csv else json_lines)(rows(limit)))
        return
    found = list(rows(limit or PAGE + 1))
    row_table(found[: limit or PAGE], ("time", "job", "kind", *ROW_COLUMNS), "No results match.")
    if not limit and len(found) > PAGE:
        note(f"These are the {sort or 'newest'} {PAGE}; for more, use --limit, --json or --csv.")


def _check(client: Client, by: Filter) -> None:
    """A slip must not look like a clean history. Jobs and corpora may be gone, so those only get a note."""
    if by.since and by.until and by.since >= by.until:
        raise WiremarkError(
            f"--since ({cell(by.since)}) is not before --until ({cell(by.until)}), so nothing can match"
        )
    for name, find in ((by.job, client.job), (by.corpus, client.corpus)):
        try:
            if name:
                find(name)
        except NotFound as error:
            note(f"note: {error}")


def _count(client: Client, tally: Tally, as_json: bool) -> None:
    counts = client.counts(tally)
    if as_json:
        listing(counts, True, ())
        return
    most = max((count.total for count in counts), default=1)
    lines = (
        [count.key, count.total, "#" * -(-BAR * count.total // most), count.verdicts] for count in counts
    )
    table((tally.by, "total", "", "verdicts"), lines, "No results match.")
