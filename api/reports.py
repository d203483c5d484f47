"""Signed reports as streamed downloads, and the open route to the key that checks them."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse, StreamingResponse

from ..core import signing
from ..service import reports
from ..service.report_key import OPEN_PATH, existing_key
from ..service.reports import ReportOptions
from ..service.store import Store
from .gate import PREFIX, Authenticated


def download_report(
    caller: Authenticated, job: str, options: Annotated[ReportOptions, Query()]
) -> StreamingResponse:
    """An ended job's results, or one document's, signed with Ed25519. Role: auditor."""
    return StreamingResponse(
        reports.report(caller, job, options),
        media_type="application/json" if options.format == "json" else "text/html",
        headers={"content-disposition": f'attachment; filename="wiremark-{job}.{options.format}"'},
    )


def make_router(store: Store) -> APIRouter:
    router = APIRouter(tags=["reports"])
    router.add_api_route(f"{PREFIX}/jobs/{{job}}/report", download_report, response_class=StreamingResponse)

    @router.get(OPEN_PATH, response_class=PlainTextResponse)
    def public_key() -> str:
        """The public key that checks this installation's reports. It needs no token."""
        return signing.to_pem(existing_key(store).public_key())

    return router
