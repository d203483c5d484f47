"""Rows as lines of JSON Lines or CSV."""

import csv
import io
from collections.abc import Iterable, Iterator

from .operation import Model
from .rows import Row

CSV_COLUMNS = (
    *("time", "id", "source", "line", "verdict", "profile"),
    *("z_score", "p_value", "log_p", "q_value", "alpha", "scored", "green"),
    *("sha256", "file_sha256", "job", "kind", "caller", "corpus", "error", "superseded"),
)
FORMULA_SIGNS = tuple("=+-@＝＋－＠")


def json_lines(found: Iterable[Model]) -> Iterator[str]:
    return (row.model_dump_json(exclude_unset=True) + "\n" for row in found)


def csv_lines(found: Iterable[Row]) -> Iterator[str]:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    yield "\ufeff" + _csv_line(CSV_COLUMNS)
    columns = set(CSV_COLUMNS)
    for row in found:
        values = row.model_dump(mode="json", include=columns)
        yield _csv_line(values[column] for column in CSV_COLUMNS)


def _csv_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    # Quoted, because a spreadsheet that splits at semicolons would find a new cell inside bare text.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, values))
    return line.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and (
        value.lstrip().startswith(FORMULA_SIGNS) or value.startswith(("\t", "\r"))
    )
    return f"'{value}" if is_formula else value
