"""Printing. Results go to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any

import click

from ..service import Row
from ..service.export import json_lines
from ..service.operation import Model

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
ROW_COLUMNS = ("verdict", "profile", "z_score", "p_value", "id")


def inert(text: str) -> str:
    """Users' text must not steer the terminal."""
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def note(message: str) -> None:
    click.echo(inert(message), err=True)


def write(pieces: Iterable[str]) -> None:
    """Exactly these characters in UTF-8, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
    sys.stdout.buffer.flush()


def write_text(text: str) -> None:
    write([inert(text.replace("\r\n", "\n")).removesuffix("\n") + "\n" if sys.stdout.isatty() else text])


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3g}"
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {cell(item)}" for name, item in value.items()) or "-"
    if isinstance(value, list):
        return ", ".join(map(cell, value)) or "-"
    if isinstance(value, Model):
        return cell(dict(value))
    return inert(f"{value:,}" if isinstance(value, int) else str(value)).replace("\n", "\\n")


def table(columns: Sequence[str], lines: Iterable[Sequence[Any]], empty: str) -> None:
    """Widths come from the first lines, so that a million can stream."""
    cells = ([cell(value) for value in line] for line in lines)
    first = [list(columns), *islice(cells, 500)]
    if len(first) == 1:
        note(empty)
        return
    widths = [min(max(map(len, column)), 60) for column in zip(*first, strict=True)]
    write("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in chain(first, cells))


def listing(
    found: Iterable[Model], as_json: bool, columns: Sequence[str], empty: str = "Nothing found."
) -> None:
    if as_json:
        write(json_lines(found))
    else:
        table(columns, ([getattr(item, name) for name in columns] for item in found), empty)


def remarks(row: Row) -> str:
    found = [row.error] if row.error else []
    if row.spans:
        found.append("characters " + ", ".join(f"{span.start}-{span.end}" for span in row.spans[:5]))
        found += [f"{len(row.spans) - 5} more passages"] * (len(row.spans) > 5)
    found += [f"group {row.group}"] * (row.group is not None)
    found += [f"{row.hidden} hidden characters"] * (row.hidden > 0)
    found += [f"{row.lookalikes} look-alike letters"] * (row.lookalikes > 0)
    found += ["superseded by a retry"] * row.superseded
    return "; ".join(found)


def row_table(
    rows: Iterable[Row], columns: Sequence[str] = ROW_COLUMNS, empty: str = "Nothing found."
) -> None:
    table((*columns, ""), ([*(getattr(row, name) for name in columns), remarks(row)] for row in rows), empty)
