import json

import pytest
from fastapi.testclient import TestClient

from harness import marked, plain
from wiremark.api import gate
from wiremark.api.app import make_app
from wiremark.service import NewToken, WiremarkError, connect


@pytest.fixture
def http(client):
    """Gives an HTTP client with a new token. No worker runs: `client.wait` does the work."""
    app = make_app(client.store)

    def sign_in(role="admin", name=None):
        token = client.create_token(NewToken(name=name or role, role=role)).token
        return TestClient(app, "http://127.0.0.1/v1", headers={"authorization": f"Bearer {token}"})

    return sign_in


def finish(client, api, reply):
    assert reply.status_code == 202, reply.text
    client.wait(reply.json()["id"])
    return api.get(f"/jobs/{reply.json()['id']}/results").json()["rows"]


def test_a_revoked_token_opens_nothing(client, http):
    api = http()
    assert api.get("/jobs").status_code == 200
    client.revoke_token("admin")
    assert api.get("/jobs").status_code == 401
    assert "/v1/jobs/detect" in api.get("http://127.0.0.1/openapi.json").json()["paths"]


def test_a_submitter_sees_only_own_verdicts(client, http):
    own, other, auditor = http("submitter"), http("submitter", "other"), http("auditor")
    [row] = finish(client, own, own.post("/jobs/detect", json={"items": [marked(client.store, "main", 1)]}))
    assert (row["verdict"], row["z_score"], row["p_value"], row["spans"]) == ("watermarked", None, None, [])
    assert row["scores"][0]["green"] is None
    assert (other.get(f"/jobs/{row['job']}/results").status_code, other.get("/jobs").json()) == (404, [])
    assert own.post("/jobs/detect", json={"items": ["text"], "alpha": 0.1}).status_code == 403
    assert auditor.get(f"/jobs/{row['job']}/results").json()["rows"][0]["z_score"] > 5


def test_uploads_and_export(client, http):
    api = http()
    table = f"key;Body\n007;{marked(client.store, 'main', 1)}\n"
    files = [("files", ("table.csv", table)), ("files", ("a.txt", plain(1))), ("files", ("b.png", b"\x89"))]
    options = json.dumps({"read": {"text_column": "body", "id_column": "key"}})
    rows = finish(client, api, api.post("/jobs/detect/files", files=files, data={"options": options}))
    assert [row["id"] for row in rows] == ["007", "a.txt", "b.png"]
    assert (rows[0]["verdict"], rows[2]["verdict"]) == ("watermarked", "skipped")
    exported = api.get("/history/export", params={"format": "jsonl", "verdict": "watermarked"})
    assert [json.loads(line)["id"] for line in exported.text.splitlines()] == ["007"]


def test_a_queued_job_says_why_it_waits(http):
    job = http().post("/jobs/detect", json={"items": ["some text"]}).json()
    assert (job["state"], "wiremark serve" in job["waiting_for"]) == ("queued", True)


def test_awkward_characters_are_stored(client, database, http):
    api = http()
    body = json.dumps({"items": [{"id": "a\0\ud800", "text": f"\0\udfff {plain(1)}"}, ""]})
    rows = finish(
        client, api, api.post("/jobs/detect", content=body, headers={"content-type": "application/json"})
    )
    assert (rows[0]["scored"] > 40, rows[1]["error"]) == (True, "the text is empty")


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/jobs/detect", {"items": ["a"], "alhpa": 0.1}, 422, "alhpa: unknown option"),
        ("/jobs/detect", {"items": ["a"], "alpha": 2}, 422, "alpha"),
        ("/jobs/detect", {"items": ["a"], "alpha": 0.95}, 422, "false-positive rate"),
        ("/jobs/detect", {"items": []}, 422, "items"),
        ("/jobs/detect", {"items": ["a"], "profiles": ["nope"]}, 404, "unknown profile 'nope'"),
        ("/jobs/generate", {"items": ["a"], "max_new_tokens": 10**9}, 422, "max_new_tokens"),
        ("/profiles", {"name": "p", "scheme": "kgw", "settings": {"detla": 1}}, 400, "detla"),
        ("/jobs/nope/cancel", None, 404, "unknown job"),
    ],
)
def test_refusals_name_their_cause(http, path, body, status, message):
    reply = http().post(path, json=body)
    assert (reply.status_code, message in reply.json()["detail"]) == (status, True), reply.text


@pytest.mark.parametrize("path", ["/history", "/history/counts", "/history/export"])
def test_a_mistyped_profile_is_no_clean_history(http, path):
    api = http()
    assert [api.get(path, params={"profile": name}).status_code for name in ("main", "mian")] == [200, 404]


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://127.0.0.1:abc", "ftp://127.0.0.1"])
def test_a_malformed_server_address_is_named(url):
    with pytest.raises(WiremarkError, match="give one such as"):
        connect(url, "token")


def test_an_oversized_body_is_refused(http, monkeypatch):
    monkeypatch.setattr(gate, "JSON_BYTES", 1000)
    assert http().post("/jobs/detect", json={"items": ["word " * 300]}).status_code == 413
