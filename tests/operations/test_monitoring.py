import json
import logging

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

from harness import plain
from wiremark.api.app import make_app
from wiremark.db import schema
from wiremark.db.database import Database
from wiremark.evaluation import servers
from wiremark.service import Detect, NewToken, connect, logs, upkeep
from wiremark.service.leases import Leases


@pytest.fixture
def api(client):
    token = client.create_token(NewToken(name="prometheus", role="auditor")).token
    return TestClient(make_app(client.store), headers={"authorization": f"Bearer {token}"})


def scrape(api):
    families = text_string_to_metric_families(api.get("/v1/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_follow_the_work(client, database, api):
    job = client.submit([plain(1), plain(2), ""], Detect())
    Leases(client.store).claim(1)
    with client.store.db.write() as connection:
        connection.execute(update(schema.chunks).values(lease_ends=0))
    upkeep.take_back_leases(client.store)
    before = scrape(api)
    assert before["wiremark_queue_items", "interactive", "cpu"] == 3
    assert before["wiremark_queue_age_seconds", "interactive", "cpu"] > 0
    assert (before["wiremark_lease_expiries_total",], before["wiremark_processes", "cpu"]) == (1, 0)

    client.wait(job.id)
    after = scrape(api)
    assert after["wiremark_queue_items", "interactive", "cpu"] == 0
    assert [after["wiremark_items_total", "detect", verdict] for verdict in ("not_detected", "error")] == [
        2,
        1,
    ]
    assert after["wiremark_http_request_seconds_count", "metrics", "200"] == 1


def test_metrics_need_an_auditor_and_health_needs_nobody(client, api):
    submitter = client.create_token(NewToken(name="app", role="submitter")).token
    assert api.get("/v1/metrics", headers={"authorization": f"Bearer {submitter}"}).status_code == 403
    del api.headers["authorization"]
    assert [api.get(path).status_code for path in ("/v1/metrics", "/health", "/ready")] == [401, 200, 200]


def test_without_its_database_the_api_is_alive_and_unavailable(client, api):
    client.store.db = Database(f"postgresql://wiremark@127.0.0.1:{servers.free_port()}/gone")
    assert [api.get(path).status_code for path in ("/health", "/ready", "/v1/jobs")] == [200, 503, 503]
    reply = api.post("/v1/jobs/detect", json={"items": ["text"]})
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
    assert "127.0.0.1" not in reply.text


def test_a_waiting_client_outlasts_a_restart(client, api):
    job, seen = client.submit(plain(1), Detect()), []
    whole, gone = client.store.db, Database("sqlite:////no/such/folder/wiremark.db")

    def progress(found):
        seen.append(found.waiting_for)
        client.store.db = gone if len(seen) == 1 else whole
        if len(seen) == 2:
            client.wait(job.id)

    with connect("http://127.0.0.1", "unused") as remote:
        remote._http, api.base_url = api, "http://127.0.0.1/v1"
        assert remote.wait(job.id, progress).state == "done"
    assert "unavailable" in seen[1]


@pytest.mark.parametrize("formatter", [logs.JsonLines(), logs.Plain()])
def test_logs_tell_where_an_error_was_and_not_what_it_said(formatter):
    secret = "a confidential finding"
    with pytest.raises(ValueError, match=secret) as caught:
        int(secret)
    record = logging.makeLogRecord({"name": "uvicorn", "levelname": "ERROR", "msg": "failed", "job": "0123"})
    record.exc_info = caught.type, caught.value, caught.tb
    line = formatter.format(record)
    assert all(word in line for word in ("0123", "ValueError", "test_monitoring.py"))
    assert secret not in line


def findings(cli, status):
    return {
        (row["check"], row["status"]): row["detail"] for row in cli("doctor", "--json", status=status).rows
    }


def test_the_doctor_creates_no_secret_in_a_new_home(cli, home):
    assert ("profiles", "warning") in findings(cli, 0)
    assert not (home / "master.key").exists()


def test_the_doctor_names_each_problem(client, cli, monkeypatch, home):
    assert findings(cli, 0)["profiles", "ok"] == "main can be scanned for"
    client.submit(plain(1), Detect())
    monkeypatch.setenv("WIREMARK_MASTER_SECRET", "x" * 40)
    monkeypatch.setenv("WIREMARK_BROKER_URL", f"redis://:hunter2@127.0.0.1:{servers.free_port()}")
    found = findings(cli, 1)
    assert "does not open" in found["secret", "problem"]
    assert "wiremark serve" in found["workers", "problem"]
    assert "WIREMARK_BROKER_URL" in found["broker", "problem"]

    monkeypatch.setenv(
        "WIREMARK_DATABASE_URL", f"postgresql://127.0.0.1:{servers.free_port()}/x?password=hunter2"
    )
    assert list(gone := findings(cli, 1)) == [("database", "problem")]
    assert "hunter2" not in json.dumps([*found.values(), *gone.values()])
