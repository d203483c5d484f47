"""Profiles, tokens, the admin log and the key for reports."""

from datetime import UTC, datetime

from starlette.responses import PlainTextResponse, Response

from ...service import admin_log, profiles, report_key, tokens
from ...service.operation import NotFound
from .jobs import PAGE_ROWS
from .routing import page
from .visit import Visit

PROFILE_ACTIONS = {
    "default": profiles.make_default_profile,
    "rotate": profiles.rotate_profile,
    "disable": profiles.disable_profile,
    "enable": profiles.enable_profile,
}


@page("GET", "/profiles")
def profile_list(visit: Visit, **_: str) -> Response:
    return visit.show("profiles", profiles=profiles.list_profiles(visit.caller))


@page("POST", "/profiles", form=profile_list)
def add_profile(visit: Visit) -> Response:
    settings = {"model": visit.values["model"].strip()} if "model" in visit.values else {}
    profiles.create_profile(visit.caller, visit.options(profiles.NewProfile, "model", settings=settings))
    return visit.go("/profiles")


@page("POST", "/profiles/{name}/{action}", form=profile_list)
def change_profile(visit: Visit, name: str, action: str) -> Response:
    if action not in PROFILE_ACTIONS:
        raise NotFound(f"the actions on a profile are {', '.join(PROFILE_ACTIONS)}")
    PROFILE_ACTIONS[action](visit.caller, name)
    return visit.go("/profiles")


@page("GET", "/tokens")
def token_list(visit: Visit, issued: tokens.IssuedToken | None = None) -> Response:
    return visit.show("tokens", tokens=tokens.list_tokens(visit.caller), issued=issued, now=datetime.now(UTC))


@page("POST", "/tokens", form=token_list)
def add_token(visit: Visit) -> Response:
    """Answered without a redirect, since the token must not be kept anywhere, nor appear in an address."""
    issued = tokens.create_token(visit.caller, visit.options(tokens.NewToken))
    visit.values.clear()
    return token_list(visit, issued)


@page("POST", "/tokens/{name}/revoke")
def revoke_token(visit: Visit, name: str) -> Response:
    tokens.revoke_token(visit.caller, name)
    return visit.go("/tokens")


@page("GET", "/log")
def log(visit: Visit) -> Response:
    query = visit.options(admin_log.LogQuery, limit=PAGE_ROWS)
    return visit.show("log", found=admin_log.read_log(visit.caller, query))


@page("GET", "/report-key.pem")
def public_key(visit: Visit) -> Response:
    pem = report_key.get_report_key(visit.caller).pem
    return PlainTextResponse(pem, headers={"content-disposition": 'attachment; filename="report-key.pem"'})
