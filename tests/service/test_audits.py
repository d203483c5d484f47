import base64
import hmac
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import psutil
import pytest
from pydantic import ValidationError
from sqlalchemy import update

from harness import marked, plain
from wiremark.core.documents import walking
from wiremark.db import schema
from wiremark.db.database import Now
from wiremark.service import JobQuery, NewCorpus, NewSchedule, NewWebhook, WiremarkError, schedules, webhooks
from wiremark.service.runner import run_next


@pytest.fixture
def folder(client, database):
    (folder := Path("docs").absolute()).mkdir()
    (folder / "sub").mkdir()
    (folder / "plain.txt").write_text(plain(1))
    (folder / "sub/marked.txt").write_text(marked(client.store, "main", 2))
    (folder / "photo.png").write_bytes(b"\x89PNG")
    write_rows(folder, a=plain(3), b=plain(4), c=marked(client.store, "main", 5))
    client.add_corpus(NewCorpus(name="docs", location="docs"))
    return folder


def write_rows(folder, **texts):
    (folder / "rows.jsonl").write_text(
        "".join(json.dumps({"id": id, "text": t}) + "\n" for id, t in texts.items())
    )


def audit(client):
    """The job, what it rescanned, and its changes."""
    job = client.audit("docs")
    job.check()
    changes = {(change.change, Path(change.id).name) for change in client.changes(job.id)}
    return job, {Path(row.id).name for row in client.results(job.id)}, changes


def test_an_audit_rescans_only_what_changed_and_reports_on_all(client, folder):
    job, _, changes = audit(client)
    assert (job.report.new, job.summary.skipped) == (6, {"png": 1})
    assert changes == {("flagged", "marked.txt"), ("flagged", "c")}

    os.utime(folder / "plain.txt", (1, 1))
    again, scanned, changes = audit(client)
    assert (scanned, changes, again.total, again.report.verdicts) == (set(), set(), 0, job.report.verdicts)

    (folder / "plain.txt").unlink()
    (folder / "sub/marked.txt").write_text(plain(6))
    write_rows(folder, new=plain(7), c=marked(client.store, "main", 5), a=marked(client.store, "main", 8))
    job, scanned, changes = audit(client)
    assert scanned == {"marked.txt", "new", "a"}
    assert changes == {
        *[("gone", "plain.txt"), ("gone", "b"), ("cleared", "marked.txt"), ("changed", "marked.txt")],
        *[("flagged", "a"), ("changed", "a")],
    }
    assert (job.report.new, job.report.gone, sum(job.report.verdicts.values())) == (1, 2, 5)
    assert {flag.id for flag in client.flags("docs")} == {"a", "c"}


def test_profiles_that_come_and_go(client, folder):
    audit(client)
    client.rotate_profile("main")
    _, scanned, changes = audit(client)
    assert (len(scanned), changes) == (6, set())

    client.disable_profile("main")
    _, scanned, changes = audit(client)
    assert scanned >= {"marked.txt", "c"}
    assert "plain.txt" not in scanned
    assert changes == {("cleared", "marked.txt"), ("cleared", "c")}


def test_what_failed_is_read_again_and_is_neither_cleared_nor_gone(client, folder):
    audit(client)
    (folder / "sub/marked.txt").write_text("")
    (folder / "rows.jsonl").write_text("")
    for _ in range(2):
        assert audit(client)[1:] == ({"marked.txt", "rows.jsonl"}, set())


def test_files_in_an_unreadable_folder_are_not_gone(client, folder, monkeypatch):
    audit(client)
    with monkeypatch.context() as locked:  # Permissions don't stop root, who runs CI.
        listing = walking._list_local

        def refuse(root, path):
            if path.endswith("sub"):
                raise PermissionError(13, "Permission denied")
            return listing(root, path)

        locked.setattr(walking, "_list_local", refuse)
        job, scanned, changes = audit(client)
    assert (scanned, changes, job.report.verdicts["watermarked"]) == ({"sub"}, set(), 2)
    assert audit(client)[1:] == (set(), set())


@pytest.mark.parametrize("left", ["nothing", "an empty mount point"])
def test_a_corpus_that_cannot_be_reached_fails_the_audit(client, folder, left):
    done = audit(client)[0]
    shutil.rmtree(folder)
    if left != "nothing":
        folder.mkdir()
    assert client.audit("docs").state == "failed"
    assert client.corpus("docs").report == done.report


def test_a_cancelled_audit_swallows_no_flag(client, folder, monkeypatch):
    monkeypatch.setattr("wiremark.service.bundles.PART_ROWS", 1)
    job = client.queue_audit("docs")
    with pytest.raises(WiremarkError, match=f"{job.id} is already auditing"):
        client.queue_audit("docs")
    for _ in range(4):
        run_next(client.store, job.id)
    assert client.cancel(job.id).verdicts["watermarked"] == 1
    assert audit(client)[0].report.flagged == 2


def test_a_link_cannot_lead_out_of_the_corpus(client, folder):
    Path("secret.txt").write_text(plain(9))
    (folder / "link.txt").symlink_to(Path("secret.txt").absolute())
    assert audit(client)[0].summary.skipped["link"] == 1


@pytest.fixture
def inbox(client, database):
    """The events that a webhook has taken. It refuses requests while `refusals` holds statuses."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
            expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
            status = server.refusals.pop() if server.refusals else 204
            if status == 204 and self.headers["webhook-signature"] == expected:
                server.events.append(json.loads(body))
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.events, server.refusals = [], []
        issued = client.add_webhook(NewWebhook(name="hook", url=f"http://127.0.0.1:{server.server_port}/in"))
        key = base64.b64decode(issued.secret.removeprefix("whsec_"))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def bring_forward(client, table, seconds):
    with client.store.db.write() as connection:
        connection.execute(update(table).values(due=Now() - seconds))


def test_a_webhook_gets_new_flags_after_retries(client, folder, inbox):
    inbox.refusals.append(503)
    job = audit(client)[0]
    assert (inbox.events, client.list_webhooks()[0].last_error) == ([], "the address answered 503")
    bring_forward(client, schema.outbox, 1)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(webhooks.deliver_due, [client.store] * 3))

    [event] = inbox.events
    assert (event["type"], event["data"]["job"]["id"]) == ("job.finished", job.id)
    flags = {row.id: row.q_value for row in client.results(job.id) if row.verdict == "watermarked"}
    assert {flag["id"]: flag["q_value"] for flag in event["data"]["new_flags"]} == flags

    audit(client)
    shutil.rmtree(folder)
    client.audit("docs")
    assert (inbox.events[1]["data"]["new_flags"], inbox.events[2]["type"]) == ([], "audit.failed")


def test_a_schedule_fires_once_and_collapses_missed_runs(client, folder, inbox):
    client.add_schedule(NewSchedule(name="hourly", corpus="docs", cron="0 * * * *"))
    bring_forward(client, schema.schedules, 5 * 3600)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(schedules.fire_due, [client.store] * 4))
    [job] = client.list_jobs(JobQuery())
    assert (job.schedule, job.caller) == ("hourly", "schedule:hourly")

    bring_forward(client, schema.schedules, 1)
    schedules.fire_due(client.store)
    assert len(client.list_jobs(JobQuery())) == 1
    webhooks.deliver_due(client.store)
    assert [event["type"] for event in inbox.events] == ["audit.missed"] * 2
    assert (inbox.events[0]["data"]["runs"], job.id in inbox.events[1]["data"]["error"]) == (6, True)


def test_pausing_and_removing(client, folder):
    client.add_schedule(
        NewSchedule(name="nightly", corpus="docs", cron="30 2 * * *", timezone="Asia/Kolkata")
    )
    assert client.pause_schedule("nightly").next_runs == []
    assert {run.isoformat()[11:] for run in client.resume_schedule("nightly").next_runs} == {"02:30:00+05:30"}
    with pytest.raises(WiremarkError, match="nightly"):
        client.remove_corpus("docs")
    client.remove_schedule("nightly")
    client.remove_corpus("docs")
    assert client.list_corpora() == []


@pytest.mark.parametrize("start", [(2027, 3, 27), (2027, 10, 30)])
def test_a_nightly_run_happens_once_when_clocks_change(start):
    time, days = datetime(*start, tzinfo=ZoneInfo("Europe/Berlin")).timestamp(), []
    for _ in range(3):
        [run] = islice(schedules.runs("30 2 * * *", "Europe/Berlin", time), 1)
        time, days = run.timestamp() + 1, [*days, run.toordinal()]
    assert days == list(range(days[0], days[0] + 3))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"cron": "* * * * * *"}, "needs five"),
        ({"cron": "61 * * * *"}, "minute"),
        ({"cron": "0 0 30 2 *"}, "cron"),
        ({"timezone": "Mars/Olympus"}, "unknown time zone"),
    ],
)
def test_bad_schedules_are_refused(values, message):
    with pytest.raises(ValidationError, match=message):
        NewSchedule(**{"name": "n", "corpus": "c", "cron": "0 2 * * *"} | values)


def test_a_large_corpus_has_a_process_started_while_it_is_listed(client, tmp_path, monkeypatch):
    monkeypatch.setattr("wiremark.service.runner.FILES_WORTH_A_HEAD_START", 2)
    (folder := tmp_path / "large").mkdir()
    for number in range(2):
        (folder / f"{number}.txt").write_text(plain(number))
    client.add_corpus(NewCorpus(name="large", location=str(folder)))
    before = set(psutil.Process().children())
    client.audit("large")
    assert client.audit("large").done == 0
    (folder / "0.txt").write_text(marked(client.store, "main", 1))
    assert client.audit("large").report.flagged == 1
    assert set(psutil.Process().children()) <= before
