"""Searching and exporting history, and one document's timeline."""

from starlette.responses import Response

from ...core.errors import WiremarkError
from ...service import corpora, history, profiles
from ...service.history import Search
from ...service.jobs import Page
from ..exports import Export, export_history
from .jobs import PAGE_ROWS
from .routing import page
from .visit import Visit


def _history(visit: Visit, found: Page | None = None) -> Response:
    return visit.show(
        "history",
        found=found,
        filters={name: value for name, value in visit.values.items() if name in history.Filter.model_fields},
        corpora=[corpus.name for corpus in corpora.list_corpora(visit.caller)],
        profiles=[info.name for info in profiles.list_profiles(visit.caller)],
    )


@page("GET", "/history", form=_history)
def search(visit: Visit) -> Response:
    if len(visit.values) < len(visit.request.query_params):  # A form sends its empty fields too.
        return visit.go("/history", **visit.values)
    return _history(visit, history.search_history(visit.caller, visit.options(Search, limit=PAGE_ROWS)))


@page("GET", "/history/export")
def export(visit: Visit) -> Response:
    return export_history(visit.caller, visit.options(Export))


@page("GET", "/history/timeline")
def timeline(visit: Visit) -> Response:
    wanted = visit.options(Search, sort="newest", limit=PAGE_ROWS)
    found = history.search_history(visit.caller, wanted)
    if wanted.id is None:
        raise WiremarkError("a timeline needs a document's id; open one from the history")
    return visit.show("timeline", found=found, id=wanted.id)
