"""Every route of the app and its console, against who may use it. New routes are found by themselves."""

import re
from itertools import product

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from sqlalchemy import select, update

from harness import marked, plain
from wiremark.api.console.visit import COOKIE, Visit
from wiremark.db import schema
from wiremark.service import NewCorpus, NewSchedule, NewToken, NewWebhook, Text, sessions

ROLES = ("anyone", "submitter", "auditor", "admin")

# Written apart from the code. The first match counts, and a route that is not listed must be for admins.
POLICY = {
    r"GET /(health|ready|openapi\.json|report-key\.pem|console|console/static/.*|)": "anyone",
    r"(GET|POST) /console/sign-in": "anyone",
    r"GET /\w+/jobs/{job}/(report|changes)": "auditor",
    r"(GET|POST) /\w+/jobs(/.*)?": "submitter",
    r"GET /\w+/(profiles|report-key|report-key\.pem|{path}|)": "submitter",
    r"(GET|POST) /console/(check|generate|embed|sign-out)": "submitter",
    r"GET /\w+/(history|corpora|schedules|status|metrics)(/.*)?": "auditor",
    r"POST /\w+/corpora/{name}/scan": "auditor",
    r".*": "admin",
}
# The console checks a form before the role, so these must be sound to get as far as the door.
FORMS = {
    "/console/profiles": {"name": "new", "scheme": "synonym"},
    "/console/tokens": {"name": "new", "role": "admin"},
    "/console/corpora": {"name": "new", "location": "corpus"},
    "/console/schedules": {"name": "new", "corpus": "main", "cron": "0 2 * * *"},
}
ACTIONS = {"profiles": ["default", "rotate", "disable", "enable"], "schedules": ["pause", "resume", "remove"]}


def every_route(routes, prefix=""):
    for route in iter_route_contexts(routes):
        path = prefix + route.path_format
        if route.methods:
            yield from ((method, path) for method in sorted(route.methods - {"HEAD"}))
        elif route.routes:
            yield from every_route(route.routes, path.removesuffix("/{path}"))
        else:
            yield "GET", path


def least_role(method, route):
    return next(role for pattern, role in POLICY.items() if re.fullmatch(pattern, f"{method} {route}"))


class Visitor:
    """Holds a token and a console session that was begun with it."""

    def __init__(self, app, client, name=None, role="admin"):
        self.http, self.secret = TestClient(app, "http://127.0.0.1", follow_redirects=False), "none"
        if name:
            token = client.create_token(NewToken(name=name, role=role)).token
            self.http.headers["authorization"] = f"Bearer {token}"
            self.secret = sessions.begin(client.store, token)
        self.http.cookies.set(COOKIE, self.secret)

    def knock(self, method, route, job, query=""):
        values = {"job": [job], "name": ["main"], "kind": ["detect"], "position": ["0"], "path": ["nowhere"]}
        values["action"] = ACTIONS.get(f"{route}//".split("/")[2], [])
        names = re.findall(r"{(\w+)}", route)
        form = FORMS.get(route, {}) | {"csrf": Visit(None, None, self.secret).csrf}
        body = {} if method == "GET" else {"data": form} if route.startswith("/console") else {"json": {}}
        return [
            self.http.request(method, route.format(**dict(zip(names, chosen, strict=True))) + query, **body)
            for chosen in product(*(values[name] for name in names))
        ]

    def scan(self, client, texts):
        items = [Text(id=f"confidential-{at}", text=text).model_dump() for at, text in enumerate(texts)]
        return client.wait(self.http.post("/v1/jobs/detect", json={"items": items}).json()["id"]).id


def contents(client):
    with client.store.db.read() as connection:
        return {
            name: connection.execute(select(table)).all() for name, table in schema.metadata.tables.items()
        }


@pytest.fixture
def routes(app):
    found = list(every_route(app.routes))
    assert len(found) > 80
    return sorted(found, key=lambda route: (route[0] != "GET", route[1].endswith("sign-out")))


def test_every_door_is_shut_to_all_but_its_role(app, client, routes, tmp_path):
    (tmp_path / "corpus").mkdir()
    client.add_corpus(NewCorpus(name="main", location="corpus"))
    client.add_schedule(NewSchedule(name="main", corpus="main", cron="0 2 * * *"))
    client.add_webhook(NewWebhook(name="main", url="http://127.0.0.1:9/", audits_only=True))
    client.create_token(NewToken(name="main", role="submitter"))
    client.report_key()
    roles = {"owner": "submitter", "other": "submitter", "auditor": "auditor", "admin": "admin"}
    visitors = {
        name: Visitor(app, client, name, roles.get(name, "admin")) for name in (*roles, "revoked", "expired")
    }
    visitors |= {"nobody": Visitor(app, client), "unknown": Visitor(app, client)}
    visitors["unknown"].http.headers["authorization"] = "Bearer wm_unknown"
    job = visitors["owner"].scan(client, [plain(1)])
    client.revoke_token("revoked")
    with client.store.db.write() as connection:
        connection.execute(update(schema.tokens).filter_by(name="expired").values(expires=1))

    def refusal(name, method, route):
        """The status that `name` must get, or none where the door must open."""
        role, needed = roles.get(name, "anyone"), least_role(method, route)
        if ROLES.index(role) < ROLES.index(needed):
            return 403 if name in roles else 303 if route.startswith("/console") else 401
        if "{job}" in route and name == "other":
            return 404
        return 403 if "{job}" in route and name == "auditor" and method != "GET" else None

    before, wrong = contents(client), []
    for shut in (True, False):
        for (method, route), (name, visitor) in product(routes, visitors.items()):
            if bool(status := refusal(name, method, route)) != shut or route == "/console/sign-in":
                continue
            for reply in visitor.knock(method, route, job):
                signing_in = "sign-in" in reply.headers.get("location", "") and "sign-out" not in route
                got, hidden = reply.status_code, name == "other" and "{job}" in route
                if shut:
                    right = got == status or (hidden and got == 404)
                    right = right and (name in ("owner", "auditor") or "confidential" not in reply.text)
                    right = right and (got != 303 or "sign-in" in reply.headers["location"])
                else:
                    found = got != 404 or "{job}" not in route or "/text" in route
                    right = got not in (401, 403) and got < 500 and found and not signing_in
                    right = right and (name != "other" or job not in reply.text)
                wrong += [] if right else [(name, method, route, got)]
        assert wrong == []
        assert not shut or contents(client) == before


@pytest.mark.parametrize("kind", ["detect", "embed", "generate"])
def test_nothing_that_a_submitter_sees_depends_on_a_score(app, client, routes, kind):
    client.rotate_profile("main") if kind == "detect" else None
    visitors = Visitor(app, client, "owner", "submitter"), Visitor(app, client, "auditor", "auditor")
    text = marked(client.store, "main", 1)
    job, table = visitors[0].scan(client, [f"{plain(2, 300)} {text}", text, plain(1)]), schema.results

    def change(*statements):
        with client.store.db.write() as connection:
            for statement in statements:
                connection.execute(statement)

    def seen(visitor):
        own = [route for route in routes if route[0] == "GET" and least_role(*route) == "submitter"]
        return [
            reply.text
            for route in own
            for query in ("", "?units=main")
            for reply in visitor.knock(*route, job, query)
        ]

    change(update(table).values(kind=kind), update(schema.jobs).values(kind=kind))
    before = [seen(visitor) for visitor in visitors]
    assert sum("watermarked" in page for page in before[0]) >= 4
    scores = {name: table.c[name] - 1 for name in ("z_score", "log_p", "scored", "green")}
    unmarked = update(table).where(table.c.position == 2)
    change(update(table).values(detail='{"hidden": 3}', sketch=None, **scores), schema.digests.delete())
    if kind == "detect":  # Let the other profile score higher on the unmarked text.
        change(unmarked.values(rank=table.c.rank + 2), unmarked.values(rank=3 - table.c.rank))
    assert seen(visitors[0]) == before[0]
    assert seen(visitors[1]) != before[1]


def test_a_name_is_never_given_out_again(http, client):
    http("submitter", "app")
    client.revoke_token("app")
    admin = http()
    assert "already exists" in admin.post("/tokens", json={"name": "app", "role": "submitter"}).text
    for name in (client.caller.name, "schedule:nightly"):
        assert admin.post("/tokens", json={"name": name, "role": "submitter"}).status_code == 422


def test_a_job_cannot_name_a_model(http):
    api = http("submitter")
    for kind, body in product(
        ("generate", "embed", "detect"),
        (
            {"items": ["a"], "model": "m"},
            {"items": ["a"], "settings": {}},
            {"items": [{"text": "a", "model": "m"}]},
        ),
    ):
        assert api.post(f"/jobs/{kind}", json=body).status_code == 422
