"""What happens around every page: the session, the size limit, the CSRF check, errors and headers."""

import hmac
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ...core.documents.limits import MB
from ...core.errors import WiremarkError
from ...service import sessions
from ...service.operation import STATUS, Forbidden, NotFound, Unauthorized
from ...service.store import Store
from ..forms import FIELDS, read_form
from ..gate import limited
from .visit import COOKIE, ROOT, Visit

FORM_BYTES = MB

HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}

View = Callable[..., Response]
"""Takes the `Visit`, and the names in its path."""


@dataclass(frozen=True)
class Page:
    method: str
    path: str
    view: View
    form: View | None = None
    """The page to show again, with the reason and what was typed, if the view refuses."""
    limit: int = FORM_BYTES
    is_open: bool = False

    def route(self, store: Store) -> Route:
        async def endpoint(request: Request) -> Response:
            bounded = Request(request.scope, limited(request.scope, request.receive, self.limit))
            async with AsyncExitStack() as uploads:
                response = await self._answer(Visit(bounded, store, request.cookies.get(COOKIE, "")), uploads)
            response.headers.update(HEADERS)
            return response

        return Route(self.path, endpoint, methods=[self.method], name=self.view.__name__)

    async def _answer(self, visit: Visit, uploads: AsyncExitStack) -> Response:
        request = visit.request
        try:
            if not self.is_open:
                visit.signed_in = await run_in_threadpool(sessions.resume, visit.store, visit.secret)
            if self.method == "POST":
                await _take_form(visit, uploads)
            else:
                visit.values = {name: value for name, value in request.query_params.items() if value}
            return await run_in_threadpool(self._run, visit)
        except Unauthorized:
            back = f"{request.url.path}?{request.url.query}".removesuffix("?")
            return visit.go("/sign-in", next=back if self.method == "GET" and back != f"{ROOT}/" else None)
        except WiremarkError as error:
            return _refusal(visit, STATUS.get(type(error), 400), str(error))
        except HTTPException as error:
            return _refusal(visit, error.status_code, error.detail)
        except ClientDisconnect:
            return Response(status_code=400)

    def _run(self, visit: Visit) -> Response:
        try:
            return self.view(visit, **visit.request.path_params)
        except WiremarkError as error:
            if self.form is None:
                raise
            visit.error = str(error)
            response = self.form(visit, **visit.request.path_params)
            response.status_code = STATUS.get(type(error), 400)
            return response


async def _take_form(visit: Visit, uploads: AsyncExitStack) -> None:
    request = visit.request
    # Another port or subdomain is the same site to a cookie, but not the same origin.
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise Forbidden("this form was sent from another site")
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        fields, files = await uploads.enter_async_context(read_form(request))
        # A file input that was left empty still sends a part, without a name.
        visit.files = [file for file in files.get("files", ()) if file.name != "-" or file.stream.read(1)]
    else:
        fields = {name: str(value) for name, value in (await request.form(max_fields=FIELDS)).items()}
    # Browsers send each line break of a text area as CR LF, which would change the text's hash.
    visit.values = {name: value.replace("\r\n", "\n") for name, value in fields.items() if value.strip()}
    given = visit.values.pop("csrf", "").encode(errors="replace")
    if not (visit.secret and hmac.compare_digest(given, visit.csrf.encode())):
        raise Forbidden("this form is out of date, or cookies are off; go back, reload and try again")


def _refusal(visit: Visit, status: int, message: str) -> Response:
    response = visit.show("refused", status=status, message=message)
    response.status_code = status
    return response


def _nowhere(visit: Visit, path: str) -> Response:
    raise NotFound("there is no page at this address")


PAGES: list[Page] = []
NOWHERE = Page("GET", "/{path:path}", _nowhere)


def page(
    method: str, path: str, *, form: View | None = None, limit: int = FORM_BYTES, is_open: bool = False
) -> Callable[[View], View]:
    def register(view: View) -> View:
        PAGES.append(Page(method, path, view, form, limit, is_open))
        return view

    return register
