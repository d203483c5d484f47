"""One request to the console, as its page sees it."""

import hashlib
import hmac
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ...core.errors import Model, validate
from ...service import wording
from ...service.inputs import Upload
from ...service.operation import Caller, Role, Unauthorized
from ...service.store import Store

if TYPE_CHECKING:
    from jinja2 import Environment

ROOT = "/console"
COOKIE = "wiremark_session"
DATA = Path(__file__).with_name("data")


def link(path: str, /, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{ROOT}{path}?{urlencode(given)}" if given else f"{ROOT}{path}"


def asset(name: str) -> str:
    """With a hash of its content, so that no browser keeps an old one after an upgrade."""
    return link(f"/static/{name}", v=hashlib.sha256((DATA / "static" / name).read_bytes()).hexdigest()[:8])


@cache
def _templates() -> "Environment":
    found = wording.templates(DATA / "templates")
    found.globals.update(link=link, asset=cache(asset))
    return found


@dataclass
class Visit:
    request: Request
    store: Store
    secret: str
    """The cookie's value. Before sign-in it belongs to no session, and serves only the CSRF check."""
    signed_in: Caller | None = None
    values: dict[str, str] = field(default_factory=dict)
    """The filled fields of the form, or of a GET's query."""
    files: list[Upload] = field(default_factory=list)
    error: str | None = None
    """Why the form that this page shows again was refused."""

    @property
    def caller(self) -> Caller:
        if self.signed_in is None:
            raise Unauthorized("sign in first")
        return self.signed_in

    @property
    def csrf(self) -> str:
        return hmac.new(self.secret.encode(), b"csrf", "sha256").hexdigest()

    def has(self, role: str) -> bool:
        return self.caller.has(Role(role))

    def options(self, model: type[Model], /, *without: str, **more: Any) -> Model:
        return validate(
            model, {name: value for name, value in self.values.items() if name not in without} | more
        )

    def here(self, **changes: Any) -> str:
        """This page's address, with some of its query changed."""
        return link(self.request.url.path.removeprefix(ROOT), **self.values | changes)

    def show(self, template: str, /, **values: Any) -> Response:
        page = _templates().get_template(f"{template}.html").render(visit=self, **values)
        return HTMLResponse(page.encode(errors="replace"))

    def go(self, path: str, /, **query: Any) -> Response:
        return RedirectResponse(link(path, **query), 303)

    def with_cookie(self, response: Response, secret: str) -> Response:
        # Behind a proxy that ends TLS, only the browser's Origin may tell that the page came by HTTPS.
        origin = self.request.headers.get("origin", "")
        secure = self.request.url.scheme == "https" or origin.startswith("https:")
        response.set_cookie(COOKIE, secret, path=ROOT, secure=secure, httponly=True, samesite="lax")
        return response
