"""The web console: server-rendered pages over the operations that the API has."""

from fastapi import FastAPI
from starlette.responses import RedirectResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from ...service.store import Store
from . import admin, audits, history, items, jobs, overview, sign_in, submitting  # noqa: F401  Adds pages.
from .routing import NOWHERE, PAGES
from .visit import DATA, ROOT


def add_console(app: FastAPI, store: Store) -> None:
    for path in ("/", ROOT):
        app.add_route(path, lambda _: RedirectResponse(f"{ROOT}/"), include_in_schema=False)
    static = Mount("/static", StaticFiles(directory=DATA / "static"))
    app.routes.append(Mount(ROOT, routes=[static, *(page.route(store) for page in (*PAGES, NOWHERE))]))
