"""`wiremark history`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import click

from ..service import Filter, Tally, Verdict
from ..service.history import csv_lines, json_lines
from ..service.rows import Kind
from . import options
from .output import ROW_COLUMNS, listing, note, row_table, table, write

PAGE = 50
BAR = 40
UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def moment(text: str) -> datetime:
    if ago := re.fullmatch(r"(\d{1,4})([smhdw])", text):
        return datetime.now(UTC) - timedelta(**{UNITS[ago[2]]: int(ago[1])})
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a time; write 2027-01-31, 2027-01-31T09:00+01:00, 12h or 7d"
        ) from None


@click.command()
@click.option("--verdict", type=click.Choice([verdict.value for verdict in Verdict], case_sensitive=False))
@click.option("--profile", metavar="NAME", help="This profile's findings, rather than each item's strongest.")
@click.option("--job", metavar="ID")
@click.option("--kind", type=click.Choice(get_args(Kind)))
@click.option("--corpus", metavar="NAME")
@click.option("--caller", metavar="NAME")
@click.option(
    "--since",
    type=moment,
    metavar="TIME",
    help="An ISO date or time, by default in UTC, or an age such as 7d.",
)
@click.option("--until", type=moment, metavar="TIME", help="Before this time.")
@click.option("--min-z", type=float)
@click.option("--max-p", type=float)
@click.option("--id", help="One document's timeline.")
@click.option("--sha256", metavar="HASH", help="Of a text, or of its file.")
@click.option(
    "--limit", type=click.IntRange(1), help=f"Default: {PAGE} in a table, and all with --json or --csv."
)
@click.option(
    "--count-by", type=click.Choice(["day", "corpus", "profile", "z"]), help="Count instead of listing."
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet.")
@options.as_json
def history(limit: int | None, count_by: str | None, as_csv: bool, as_json: bool, **values: Any) -> None:
    """Search, count or export the results of all jobs, newest first."""
    if as_csv and (as_json or count_by):
        raise click.UsageError("--csv exports rows, and goes with neither --json nor --count-by")
    if count_by:
        _count(Tally(**options.given(values | {"by": count_by})), as_json)
        return
    by, client = Filter(**options.given(values)), options.client()
    if as_csv or as_json:
        write((csv_lines if as_csv else json_lines)(client.history(by, limit)))
        return
    rows = list(client.history(by, limit or PAGE + 1))
    row_table(rows[: limit or PAGE], ("time", "job", "kind", *ROW_COLUMNS), "No results match.")
    if not limit and len(rows) > PAGE:
        note(f"These are the newest {PAGE}; for more, use --limit, --json or --csv.")


def _count(tally: Tally, as_json: bool) -> None:
    counts = options.client().counts(tally)
    if as_json:
        listing(counts, True, ())
        return
    most = max((count.total for count in counts), default=1)
    lines = (
        [count.key, count.total, "#" * -(-BAR * count.total // most), count.verdicts] for count in counts
    )
    table((tally.by, "total", "", "verdicts"), lines, "No results match.")
