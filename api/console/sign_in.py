"""Signing in with a token, and out again."""

from starlette.responses import RedirectResponse, Response

from ...service import sessions
from .routing import page
from .visit import ROOT, Visit


@page("GET", "/sign-in", is_open=True)
def sign_in_form(visit: Visit) -> Response:
    if visit.secret:
        return visit.show("sign_in")
    visit.secret = sessions.new_secret()
    return visit.with_cookie(visit.show("sign_in"), visit.secret)


@page("POST", "/sign-in", form=sign_in_form, is_open=True)
def sign_in(visit: Visit) -> Response:
    secret = sessions.begin(visit.store, visit.values.get("token", "").strip())
    sessions.end(visit.store, visit.secret)
    wanted = visit.values.get("next", "")
    target = wanted if wanted.startswith(f"{ROOT}/") and ".." not in wanted.partition("?")[0] else f"{ROOT}/"
    return visit.with_cookie(RedirectResponse(target, 303), secret)


@page("POST", "/sign-out")
def sign_out(visit: Visit) -> Response:
    sessions.end(visit.store, visit.secret)
    return visit.go("/sign-in")
