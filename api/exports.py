"""History as a streamed download."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from ..service import history
from ..service.export import csv_lines, json_lines
from ..service.operation import Role
from .gate import Authenticated

router = APIRouter(tags=["history"])


class Export(history.Filter):
    format: Literal["csv", "jsonl"] = "csv"


def _blocks(lines: Iterator[str]) -> Iterator[str]:
    while block := "".join(islice(lines, 1000)):
        yield block


@router.get("/history/export", response_class=StreamingResponse)
def export_history(caller: Authenticated, export: Annotated[Export, Query()]) -> StreamingResponse:
    """Every matching row, as CSV that is safe to open in a spreadsheet, or as JSON Lines. Role: auditor."""
    caller.require(Role.AUDITOR)
    history.check_profile(caller, export)  # Once rows stream, it is too late to refuse.
    rows = history.all_rows(partial(history.search_history, caller), export)
    csv = export.format == "csv"
    return StreamingResponse(
        _blocks(csv_lines(rows) if csv else json_lines(rows)),
        media_type="text/csv" if csv else "application/jsonl",
        headers={"content-disposition": f'attachment; filename="history.{export.format}"'},
    )
