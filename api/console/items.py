"""One item: its verdict in words, and its text with passages, units or edits shown."""

from starlette.responses import PlainTextResponse, Response

from ...service import evidence, profiles
from ...service.evidence import LEAD_IN, PIECE_CHARACTERS, View
from ...service.operation import NotFound
from . import pieces
from .routing import page
from .visit import Visit


@page("GET", "/jobs/{job}/items/{position}")
def item(visit: Visit, job: str, position: str) -> Response:
    view = visit.options(View)
    found = evidence.get_evidence(visit.caller, job, position, view)
    row, text = found.row, found.text or ""
    if view.units:
        shown = pieces.labelled(text, found.start, found.units)
    elif row.kind == "embed" and row.text:
        shown = pieces.diff(row.text, row.edits)
    else:
        spans = row.spans if row.kind == "detect" else ()
        shown = pieces.labelled(text, found.start, ((span.start, span.end, "marked") for span in spans))
    return visit.show(
        "item",
        found=found,
        row=row,
        view=view,
        pieces=shown,
        step=PIECE_CHARACTERS,
        lead_in=LEAD_IN,
        gammas={info.name: info.format.get("gamma") for info in profiles.list_profiles(visit.caller)},
    )


@page("GET", "/jobs/{job}/items/{position}/text")
def marked_text(visit: Visit, job: str, position: str) -> Response:
    text = evidence.get_evidence(visit.caller, job, position, View()).row.text
    if text is None:
        raise NotFound("this item has no generated or marked text")
    return PlainTextResponse(text, headers={"content-disposition": 'attachment; filename="marked.txt"'})
