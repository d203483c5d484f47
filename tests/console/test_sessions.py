import re

import pytest
from sqlalchemy import select, update

from harness import marked
from wiremark.api.console.routing import PAGES
from wiremark.api.console.visit import COOKIE
from wiremark.db import schema
from wiremark.service import NewCorpus, NewSchedule, NewToken

AUDITORS = ("/history", "/corpora", "/schedules", "/jobs/{job}/report")
ADMINS = ("/tokens", "/log")


def is_signed_out(reply):
    return reply.url.path == "/console/sign-in" and "Sign out" not in reply.text


@pytest.fixture
def addresses(client, tmp_path):
    """Each page that needs a session, with an address that names things which an admin owns."""
    [row] = client.detect(marked(client.store, "main", 1))
    (tmp_path / "files").mkdir()
    client.add_corpus(NewCorpus(name="main", location="files"))
    client.add_schedule(NewSchedule(name="main", corpus="main", cron="0 2 * * *"))
    client.create_token(NewToken(name="main", role="submitter"))
    names = {"job": row.job, "position": row.position, "name": "main"}
    return [
        (page, page.path.format(action="pause" if "schedules" in page.path else "disable", **names))
        for page in PAGES
        if not page.is_open
    ]


def test_only_signing_in_is_open(visitor, addresses):
    assert {page.path for page in PAGES if page.is_open} == {"/sign-in"}
    browser = visitor()
    for page, address in addresses:
        assert is_signed_out(browser.get(address) if page.method == "GET" else browser.submit(address)), (
            address
        )
    assert is_signed_out(browser.get("http://127.0.0.1/"))


@pytest.mark.parametrize("role", ["submitter", "auditor"])
def test_roles_are_those_of_the_api(client, visitor, addresses, role):
    browser = visitor(role)
    shut = (*ADMINS, *AUDITORS, "/jobs/") if role == "submitter" else ADMINS
    forms = {
        "/corpora": {"name": "new", "location": "files"},
        "/schedules": {"name": "new", "corpus": "main", "cron": "0 2 * * *"},
        "/profiles": {"name": "new", "scheme": "synonym"},
        "/tokens": {"name": "new", "role": "admin"},
    }
    allowed = ["/sign-out", "/check", "/generate", "/embed", *["/corpora/{name}/scan"] * (role == "auditor")]
    for page, address in addresses:
        if page.method == "GET" and page.path.startswith(shut):
            assert browser.get(address).status_code in (403, 404), address
        elif page.method == "POST" and page.path not in allowed:
            assert browser.submit(address, **forms.get(address, {})).status_code in (403, 404), address
    assert [(each.name, each.state) for each in client.list_profiles()] == [("main", "active")]


def test_every_form_needs_its_own_csrf_value(visitor, addresses):
    browser, other = visitor("admin"), visitor("admin", "other")
    foreign, own = other.csrf(), browser.csrf()
    for address in ["/sign-in", *(address for page, address in addresses if page.method == "POST")]:
        for data, site in (
            ({}, "same-origin"),
            ({"csrf": foreign}, "same-origin"),
            ({"csrf": own}, "same-site"),
        ):
            assert browser.post(address, data=data, headers={"sec-fetch-site": site}).status_code == 403


@pytest.mark.parametrize("end", ["revoked", "token expired", "session expired", "signed out"])
def test_a_session_holds_in_every_process_until_it_ends(client, database, visitor, end):
    browser, elsewhere = visitor("auditor"), visitor()
    elsewhere.cookies.set(COOKIE, browser.cookies[COOKIE])
    assert not is_signed_out(elsewhere.get("/history"))
    if end == "revoked":
        client.revoke_token("auditor")
    elif end == "signed out":
        browser.submit("/sign-out")
    else:
        with client.store.db.write() as connection:
            connection.execute(update(schema.tokens if "token" in end else schema.sessions).values(expires=1))
    assert is_signed_out(elsewhere.get("/history"))


def test_the_cookie_is_new_guarded_and_no_token(client, visitor):
    token = client.create_token(NewToken(name="admin", role="admin")).token
    for address, origin, secure in (
        ("http://127.0.0.1", "http://127.0.0.1", False),
        ("https://127.0.0.1", "https://127.0.0.1", True),
        ("http://127.0.0.1", "https://127.0.0.1", True),
    ):
        browser = visitor(address=address)
        form, before = {"csrf": browser.csrf(), "token": token}, browser.cookies[COOKIE]
        reply = browser.post("/sign-in", data=form, headers={"origin": origin}, follow_redirects=False)
        pair, *flags = reply.headers["set-cookie"].split("; ")
        assert set(flags) == {"HttpOnly", "Path=/console", "SameSite=lax", *["Secure"] * secure}
        assert (secret := pair.partition("=")[2]) != before
    assert (
        browser.get("http://127.0.0.1/v1/jobs", headers={"authorization": f"Bearer {secret}"}).status_code
        == 401
    )
    with client.store.db.read() as connection:
        stored = str(connection.execute(select(schema.sessions)).all())
    assert secret not in stored
    assert token not in stored


def test_signing_in_leads_back_but_never_away(visitor):
    token, browser = visitor("auditor").token, visitor()
    wanted = re.search(r'name="next" value="(.*?)"', browser.get("/history?verdict=possible").text)[1]
    refused = browser.submit("/sign-in", token="wm_mistyped", next=wanted)
    assert (refused.status_code, wanted in refused.text, "wm_mistyped" in refused.text) == (401, True, False)
    for given, reached in (
        (wanted, "/console/history?verdict=possible"),
        ("//elsewhere.invalid/", "/console/"),
    ):
        form = {"csrf": browser.csrf(), "token": f" {token}\n", "next": given}
        assert browser.post("/sign-in", data=form, follow_redirects=False).headers["location"] == reached


def test_a_stranger_s_large_body_is_refused(visitor):
    browser, body = visitor(), b"token=" + b"x" * (2 << 20)
    kind = {"content-type": "application/x-www-form-urlencoded"}
    for content in (body, iter([body])):
        reply = browser.post("/sign-in", content=content, headers=kind)
        assert (reply.status_code, "limit of 1 MB" in reply.text) == (413, True)
    assert is_signed_out(browser.post("/check", files={"files": ("a.txt", body)}))


def test_pages_allow_only_this_server_s_files(visitor, addresses):
    browser = visitor("admin")
    for address in [
        "/sign-in",
        "/nowhere",
        *(address for page, address in addresses if page.method == "GET"),
    ]:
        reply = browser.get(address)
        policy = reply.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert set(re.findall(r" ([^ ;]+)(?=;|$)", policy)) == {"'none'", "'self'"}
        assert reply.headers["cache-control"] == "no-store"
        assert not re.search(r'<style|<script>| style=| on\w+=|(src|href)="(?!/console/|#)', reply.text), (
            address
        )
