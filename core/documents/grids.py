"""Tables of rows and columns: CSV, TSV, XLSX and Parquet."""

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, BinaryIO, TextIO

from ..errors import WiremarkError
from .archives import open_zip
from .decoding import BAD_BYTE, UNDECODED
from .items import storable
from .limits import CELLS, FILE_BYTES, PART_BYTES, TEXT_BYTES, Allowance, too_large
from .options import ReadOptions
from .rows import Record, Table, has_text, text_column

HEADER_WITHIN = 30
TITLE_CHARACTERS = 300
PROBE_CHARACTERS = 100_000
ZERO_PADDED = re.compile(r"0+(\.0+)?")


def _filled(cells: Sequence[Any]) -> int:
    return sum(cell is not None and str(cell).strip("\x1a \t\xa0") != "" for cell in cells)


def _header_at(head: list[Record], options: ReadOptions) -> int | None:
    """Where the header is. A row further down that happens to hold the word "text" must not pass for it."""
    widest_title, after_gap = 0, False
    for index, (_, cells) in enumerate(head):
        if isinstance(cells, Exception):
            continue
        width = _filled(cells)
        if has_text(cells, options) and (widest_title < max(width, 2) or after_gap):
            return index
        if any(len(str(cell)) > TITLE_CHARACTERS for cell in cells):
            break
        widest_title, after_gap = max(widest_title, width), width == 0
    return None


def _grid_table(source: str, rows: Iterator[Record], options: ReadOptions, *, ragged: bool) -> Table:
    head = list(islice(rows, HEADER_WITHIN))
    at = _header_at(head, options)
    if at is None:
        widest = max((cells for _, cells in head if isinstance(cells, list)), key=_filled, default=[])
        return Table(source, chain(head, rows), widest, has_text=False)
    header = head[at][1]
    if header.count(column := text_column(header, options)) > 1 and column:
        problem = WiremarkError(f"more than one column is named '{column}', so no row was read; rename one")
        return Table(source, [(head[at][0], problem)], None)
    return Table(source, _named(header, chain(head[at + 1 :], rows), ragged), header)


def _named(header: list[Any], rows: Iterator[Record], ragged: bool) -> Iterator[Record]:
    for line, cells in rows:
        if isinstance(cells, Exception):
            yield line, cells
        elif not ragged and len(cells) > len(header) and _filled(cells[len(header) :]):
            # The text was probably cut at a separator, and scoring its first piece would mislead.
            yield line, WiremarkError(f"has {len(cells)} cells under {len(header)} columns; quote the text")
        elif _filled(cells) and cells != header:
            row = dict.fromkeys(header) | dict(zip(header, cells, strict=False))
            yield line, {str(name): cell for name, cell in row.items() if name not in (None, "")}


def csv_table(source: str, text: TextIO, options: ReadOptions, default: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), TEXT_BYTES))
    lines = iter(lambda: text.readline(TEXT_BYTES), "")
    head = list(islice(lines, HEADER_WITHIN))
    rows = _csv_rows(chain(head, lines), _delimiter(head, options, default))
    return _grid_table(source, rows, options, ragged=False)


def _delimiter(head: list[str], options: ReadOptions, default: str) -> str:
    """The separator that gives the widest header with a text column."""
    widths = {}
    for delimiter in dict.fromkeys(default + ",;\t|"):
        rows = list(_csv_rows((line[:PROBE_CHARACTERS] for line in head), delimiter))
        if (at := _header_at(rows, options)) is not None:
            widths[delimiter] = len(rows[at][1])
    if not widths:
        return max(default + ";\t", key=head[0].count) if head else default
    best = max(widths, key=widths.__getitem__)
    # With a single column, a comma is part of the text.
    return best if widths[best] > 1 or default == "\t" else "\x1f"


def _csv_rows(lines: Iterator[str], delimiter: str) -> Iterator[Record]:
    taken: list[str] = []

    def take() -> Iterator[str]:
        for line in lines:
            if len(line) == TEXT_BYTES:
                raise too_large("a line", TEXT_BYTES)
            if len(line) > CELLS and line.count(delimiter) > CELLS:
                raise WiremarkError(f"a line has more than the limit of {CELLS:,} cells")
            taken.append(line)
            yield line

    reader = csv.reader(take(), delimiter=delimiter, strict=True, skipinitialspace=True)
    number, tabs = 1, -1
    while True:
        rows: list[Any]
        try:
            rows = [next(reader)]
            tabs = max(tabs, len(rows[0]) - 1)
        except StopIteration:
            return
        except csv.Error:
            if delimiter == "\t" and all(line.count("\t") == tabs for line in taken):
                # Many programs write TSV without quoting, so a text can simply begin with a quote.
                rows = [line.rstrip("\r\n").split("\t") for line in taken]
            else:
                last = number + len(taken) - 1
                rows = [WiremarkError(f"a quote is misplaced or never closed; skipped to line {last}'s end")]
        if any(BAD_BYTE in line for line in taken):
            rows = [WiremarkError(UNDECODED)] * len(rows)
        yield from enumerate(rows, number)
        number += len(taken)
        taken.clear()


def xlsx_tables(source: str, stream: BinaryIO, options: ReadOptions, allowance: Allowance) -> Iterator[Table]:
    import openpyxl

    with open_zip(stream, allowance) as archive:
        # Only the sheets are streamed. The strings that they share are held in memory.
        if sum(m.file_size for m in archive.infolist() if "sharedStrings" in m.filename) > FILE_BYTES:
            raise too_large("the workbook's text", FILE_BYTES)
    warnings.filterwarnings("ignore", module="openpyxl")
    book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    for index, sheet in enumerate(book.worksheets):
        # Some programs state a smaller size than the sheet has.
        sheet.reset_dimensions()
        rows = enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)
        first = next((row for row in rows if _filled(row[1])), None)
        if first:
            name = storable(f"{source}#{sheet.title}") if index else source
            yield _grid_table(name, chain([first], rows), options, ragged=True)


def _shown(cell: Any) -> Any:
    """The value as the spreadsheet shows it, where that matters to a text or an id."""
    value = cell.value
    if isinstance(value, str) and "_x" in value:
        from openpyxl.utils.escape import unescape

        return unescape(value)
    if type(value) in (int, float) and ZERO_PADDED.fullmatch(pattern := cell.number_format):
        shown = f"{value:0{len(pattern)}.{len(pattern.partition('.')[2])}f}"
        return shown if float(shown) == value else value
    return value


def parquet_table(source: str, stream: BinaryIO, options: ReadOptions, allowance: Allowance) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(stream, buffer_size=PART_BYTES, pre_buffer=False)
    names = file.schema_arrow.names
    allowance.spend(sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)))
    wanted = None
    if has_text(names, options) and not options.keep_fields:
        wanted = [name for name in names if has_text([name], options) or _is_id(name, options)]
    # Dictionary encoding hides how large the rows are, so only a few are unpacked at a time.
    batches = file.iter_batches(8, columns=wanted, use_threads=False)
    records = enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
    return Table(source, records, names, has_text(names, options))


def _is_id(name: str, options: ReadOptions) -> bool:
    return name.strip().casefold() == (options.id_column or "id").strip().casefold()
