"""The FastAPI app."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from ..core.errors import WiremarkError, explain
from ..service.operation import STATUS, TooMany
from ..service.store import Store
from . import exports, monitoring, operations, reports, submissions
from .console import add_console
from .gate import PREFIX, Gate


def _answer(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail.encode(errors="backslashreplace").decode()}, status, headers)


def make_app(store: Store, wake: Callable[[], None] = lambda: None) -> FastAPI:
    """`wake` is called after each submission, so that a dispatcher in this process need not poll for it."""
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(title="Wiremark", version=version("wiremark"), docs_url=None, redoc_url=None)
    app.state.wake = wake
    app.add_middleware(Gate, store=store)
    for router in (submissions.router, exports.router, operations.make_router()):
        app.include_router(router, prefix=PREFIX)
    app.include_router(reports.make_router(store))
    add_console(app, store)

    @app.exception_handler(WiremarkError)
    def refused(_: Request, error: WiremarkError) -> JSONResponse:
        headers = {"retry-after": str(error.retry_after)} if isinstance(error, TooMany) else None
        return _answer(STATUS.get(type(error), 400), str(error), headers)

    @app.exception_handler(ClientDisconnect)
    def broken_off(_: Request, __: ClientDisconnect) -> JSONResponse:
        return _answer(400, "the request broke off")

    @app.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return _answer(
            422,
            explain(
                [problem | {"loc": problem["loc"][1:] or problem["loc"]} for problem in error.errors()[:10]]
            ),
        )

    monitoring.install(app, store)
    return app
