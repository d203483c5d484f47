"""Turning a table's rows into documents."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

from ..errors import WiremarkError
from .items import Document, Item, checked, default_id, failed, skipped, storable, well_formed
from .limits import TEXT_BYTES, too_large
from .options import ReadOptions

# A line number with the row's value, or with the reason that it has none.
Record = tuple[int, Any]
WORD = re.compile(r"[\w.-]{1,40}")


class Spelled(float):
    """A JSON number that remembers how it was typed, so that the id 1.50 doesn't become 1.5."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


JSON = json.JSONDecoder(parse_float=Spelled, strict=False)


def find(columns: Iterable[Any], name: str) -> str | None:
    """The column spelled so, or else the one that differs only in letter case and outer spaces."""
    if name in columns:
        return name
    wanted = name.strip().casefold()
    return next(
        (c for c in columns if isinstance(c, str) and c.strip("\ufeff \t\xa0").casefold() == wanted), None
    )


def text_column(columns: Iterable[Any], options: ReadOptions) -> str | None:
    for name in options.text_names:
        if column := find(columns, name):
            return column
    return None


def has_text(columns: Iterable[Any], options: ReadOptions) -> bool:
    return bool(text_column(columns, options) or (options.keep_fields and "messages" in columns))


def missing(option: str, name: str, columns: Iterable[Any]) -> WiremarkError:
    # A table without a header has text in its first row, so only single words are shown.
    names = [c.strip() for c in columns if isinstance(c, str) and WORD.fullmatch(c.strip())][:20]
    among = f" among {', '.join(names)}" if names else ""
    return WiremarkError(f"no column named '{name}'{among}; name the right one with the {option} option")


def as_typed(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, datetime) and value.time() == time.min and not value.tzinfo:
        return value.date().isoformat()
    return str(value)


def row_item(source: str, line: int, row: Any, options: ReadOptions) -> Item:
    if isinstance(row, Exception):
        return failed(source, row, line)
    if isinstance(row, str):
        row = {options.text_names[0]: row}
    if not isinstance(row, dict):
        return failed(source, f"expected an object with a '{options.text_names[0]}' field", line)
    text_key, id_key = text_column(row, options), find(row, options.id_column or "id")
    id = as_typed(row.get(id_key))
    id = storable(id) if id.strip() else default_id(source, line)
    if not text_key and not has_text(row, options):
        return failed(source, missing("text column", options.text_names[0], row), line, id)
    text = row.get(text_key)
    if isinstance(text, bool | list | dict | bytes):
        return failed(source, f"'{text_key}' holds a {type(text).__name__} value, not text", line, id)
    fields = _other_fields(row, (text_key, id_key)) if options.keep_fields else None
    return checked(Document(id, well_formed(as_typed(text)), source, line, fields=fields))


def _other_fields(row: Mapping[str, Any], taken: Sequence[str | None]) -> dict[str, Any]:
    others = {key: value for key, value in row.items() if key not in taken and value not in (None, "")}
    plain: dict[str, Any] = json.loads(well_formed(json.dumps(others, ensure_ascii=False, default=str)))
    return plain


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
    elif value not in (None, "") and not isinstance(value, bytes):
        yield as_typed(value)


@dataclass(slots=True)
class Table:
    source: str
    records: Iterable[Record]
    columns: Sequence[Any] | None
    """The columns seen at its start, if it has any."""
    has_text: bool = True

    def items(self, options: ReadOptions, in_folder: bool) -> Iterator[Item]:
        if not self.has_text:
            if not in_folder:
                raise missing("text column", options.text_names[0], self.columns or ())
            if options.keep_fields:  # Notes beside the prompts are no prompt.
                yield skipped(self.source, f"a table with no '{options.text_names[0]}' column", "table")
            else:
                yield from self._as_one_document()
            return
        self.check_id_column(options, in_folder)
        for line, row in self.records:
            yield row_item(self.source, line, row, options)

    def check_id_column(self, options: ReadOptions, in_folder: bool) -> None:
        """A folder's tables may differ, but in a named file a missing id column is a slip."""
        if options.id_column and self.columns and not in_folder and not find(self.columns, options.id_column):
            raise missing("id column", options.id_column, self.columns)

    def _as_one_document(self) -> Iterator[Item]:
        lines, size = [], 0
        for line, row in self.records:
            if isinstance(row, Exception):
                yield failed(self.source, row, line)
                continue
            lines.append("\n".join(_strings(row)))
            size += len(lines[-1]) + 1
            if size > TEXT_BYTES:
                raise too_large("the table has no text column, and as one document it", TEXT_BYTES)
        yield checked(Document(self.source, "\n".join(lines), self.source))
