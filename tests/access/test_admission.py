"""Idempotency keys, and the limits of a token."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select

from harness import plain
from wiremark.core.documents.limits import PART_ROWS
from wiremark.db import schema
from wiremark.service import Conflict, Detect, JobQuery, Limits, Role, TooMany, WiremarkError, inputs, tokens
from wiremark.service import remote as remote_module
from wiremark.service.operation import Caller
from wiremark.service.submission import submit

SIZES = pytest.mark.parametrize("size", [1, 2 * PART_ROWS + 1], ids=["one bundle", "several"])


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only when the HTTP client sleeps."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, asleep=lambda: None)

    def sleep(seconds):
        clock.now += seconds
        clock.asleep()

    clock.sleep = sleep
    for module in (tokens, remote_module):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_a_key_is_per_caller_and_stands_for_one_request(client, http):
    ours, theirs = http("submitter"), http("submitter", "other")

    def post(api, text, kind="detect", **options):
        return api.post(f"/jobs/{kind}", json={"items": [text], **options}, headers={"idempotency-key": "k"})

    job = post(ours, "one").json()["id"]
    client.wait(job)
    assert (post(ours, "one").json()["id"], post(ours, "one").json()["state"]) == (job, "done")
    assert post(theirs, "one").json()["id"] != job
    for reply in (post(ours, "two"), post(ours, "one", "embed"), post(ours, "one", profiles=["main"])):
        assert (reply.status_code, job in reply.json()["detail"]) == (409, True)
    assert len(client.list_jobs(JobQuery())) == 2


def test_a_key_through_the_command_line_and_the_http_client(client, cli, remote, tmp_path):
    (file := tmp_path / "a.txt").write_text(plain(1))
    [queued] = cli("detect", file, "--idempotency-key", "k", "--no-wait").rows
    assert cli("detect", file, "--idempotency-key", "k", "--json").rows[0]["job"] == queued["job"]
    server = remote()
    assert len({server.submit(file, Detect(), idempotency_key="k").id for _ in range(2)}) == 1
    file.write_text(plain(2))
    assert "differ" in cli("detect", file, "--idempotency-key", "k", status=2).stderr
    with pytest.raises(Conflict):
        server.submit(file, Detect(), idempotency_key="k")
    for key in ("", "é", "a\nb", "k" * 256):
        with pytest.raises(WiremarkError, match="printable ASCII"):
            server.submit(file, Detect(), idempotency_key=key)


@SIZES
def test_racing_duplicates_give_one_job(client, database, size):
    together = threading.Barrier(4)

    def texts():
        together.wait(60)  # Each has looked for the key by now, and not found it.
        yield from map(str, range(size))

    with ThreadPoolExecutor(4) as pool:
        [job] = set(pool.map(lambda _: client.submit(texts(), Detect(), idempotency_key="k").id, range(4)))
    assert [(found.id, found.total) for found in client.list_jobs(JobQuery())] == [(job, size)]
    with client.store.db.read() as connection:
        assert connection.scalar(select(func.sum(schema.chunks.c["items"]))) == size


def test_a_submission_that_breaks_off_leaves_its_key_free(client):
    def texts():
        yield from map(str, range(5 * PART_ROWS))
        raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        client.submit(texts(), Detect(), idempotency_key="k")
    assert client.submit("text", Detect(), idempotency_key="k").state == "queued"


def test_the_rate_is_limited_for_each_token(client, http, clock):
    api, other = http("submitter", requests_per_minute=3), http("submitter", "other")
    replies = [api.get("/jobs") for _ in range(5)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429, 429]
    assert (replies[-1].headers["retry-after"], other.get("/jobs").status_code) == ("20", 200)
    clock.sleep(20)
    assert [api.get("/jobs").status_code for _ in range(2)] == [200, 429]
    assert client.limit_token("submitter", Limits(requests_per_minute=600)).queued_jobs == 100_000
    clock.sleep(1)
    assert [api.get("/jobs").status_code for _ in range(5)] == [200] * 5


def test_the_client_waits_as_told_and_sends_its_input_again(client, remote, clock):
    server = remote("submitter", queued_jobs=1, requests_per_minute=1)
    first = server.submit("one", Detect(), idempotency_key="k")
    assert server.submit("one", Detect(), idempotency_key="k").id == first.id  # A repeat needs no room.
    assert 60 <= clock.now <= 75
    clock.asleep = lambda: clock.now > 200 and client.cancel(first.id)
    assert server.submit(iter(["two", "three"]), Detect()).total == 2
    with pytest.raises(TooMany):
        server.submit("four", Detect())
    assert len(client.list_jobs(JobQuery())) == 2


def test_one_job_may_exceed_the_limit_on_items(client, http, cli):
    api = http("submitter")
    assert cli("token", "limit", "submitter", "--queued-items", 2, "--json").rows[0]["queued_items"] == 2
    large, refused = (api.post("/jobs/detect", json={"items": ["a", "b", "c"]}) for _ in range(2))
    assert (large.status_code, refused.status_code, refused.headers["retry-after"]) == (202, 429, "2")
    client.wait(large.json()["id"])
    assert api.post("/jobs/detect", json={"items": ["a"]}).status_code == 202


@SIZES
def test_racers_cannot_overfill_a_queue(client, database, http, size):
    http("submitter")
    caller = Caller(client.store, "submitter", Role.SUBMITTER, Limits(queued_jobs=2))

    def accepted(_):
        try:
            return bool(submit(caller, Detect(), inputs.parts(["a"] * size, Detect().read, carry=True)))
        except TooMany:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(accepted, range(8))) == len(client.list_jobs(JobQuery())) == 2
