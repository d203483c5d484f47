"""The lease protocol and a job's life, on both databases."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control
from sqlalchemy import func, select, update

from harness import marked, plain
from wiremark.core.documents import Part
from wiremark.db import chunks, schema
from wiremark.db.chunks import LeaseLost
from wiremark.service import (
    Detect,
    Filter,
    Generate,
    Paging,
    Text,
    WiremarkError,
    bundles,
    connect,
    scanning,
    upkeep,
)
from wiremark.service.digests import Digest, q_steps
from wiremark.service.execution import ATTEMPTS, SPLIT_AFTER, run_chunk
from wiremark.service.leases import Leases
from wiremark.service.work import Work

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def small_chunks(monkeypatch):
    """Three texts to a chunk."""
    monkeypatch.setattr("wiremark.core.documents.part.PART_ROWS", 3)
    monkeypatch.setattr(bundles, "PART_ROWS", 3)


def waiting(client):
    with client.store.db.read() as connection:
        return connection.scalars(chunks.in_line()).all()


def expire_leases(client):
    with client.store.db.write() as connection:
        connection.execute(update(schema.chunks).values(lease_ends=0))
    return upkeep.take_back_leases(client.store)


def test_a_worker_that_lost_its_lease_records_nothing(client, database):
    job = client.submit([plain(1), plain(2)], Detect())
    [chunk] = waiting(client)
    frozen = Leases(client.store)
    stale = Work(frozen, frozen.claim(chunk))
    assert Leases(client.store).claim(chunk) is None
    assert expire_leases(client) == 1

    run_chunk(client.store, chunk)
    with pytest.raises(LeaseLost):
        scanning.scan(stale)
    assert [row.id for row in client.history()] == ["2", "1"]
    assert client.job(job.id).state == "done"


def test_racing_workers_record_each_item_once(client, database, small_chunks):
    job = client.submit([plain(seed) for seed in range(40)], Detect())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda chunk: run_chunk(client.store, chunk), sorted(waiting(client) * 3)))
    ended = client.job(job.id)
    assert (ended.state, ended.done, ended.total) == ("done", 40, 40)
    assert [row.id for row in client.results(job.id)] == [str(number) for number in range(1, 41)]


def test_pages_of_a_running_job_skip_nothing(client, database, small_chunks):
    job = client.submit([plain(seed) for seed in range(9)], Detect())
    first, second, third = waiting(client)
    run_chunk(client.store, first)
    run_chunk(client.store, third)
    page = client.results_page(job.id, Paging())
    assert [(row.id, row.q_value) for row in page.rows] == [("1", None), ("2", None), ("3", None)]

    run_chunk(client.store, second)
    page = client.results_page(job.id, Paging(cursor=page.next, limit=4))
    last = client.results_page(job.id, Paging(cursor=page.next))
    assert ("".join(row.id for row in page.rows + last.rows), last.next) == ("456789", None)


def test_cancel_keeps_results_and_retry_does_the_rest(client, database, small_chunks):
    job = client.submit([plain(seed) for seed in range(9)], Detect())
    first, *rest = waiting(client)
    run_chunk(client.store, first)
    assert client.cancel(job.id).state == "cancelled"
    run_chunk(client.store, rest[0])
    assert client.job(job.id).done == 3

    client.retry(job.id)
    assert client.wait(job.id).state == "done"
    assert "".join(row.id for row in client.results(job.id)) == "123456789"


def test_a_retry_supersedes_an_error_and_nothing_else(client, database):
    Path("good.txt").write_text(plain(1))
    Path("bad.txt").write_text("")
    job = client.run([Path("bad.txt"), Path("good.txt")], Detect())
    Path("bad.txt").write_text(marked(client.store, "main", 2))
    client.retry(job.id)

    ended = client.wait(job.id)
    assert (ended.done, ended.total, "error" in ended.verdicts) == (2, 2, False)
    assert [row.id for row in client.results(job.id)] == ["bad.txt", "good.txt"]
    timeline = [(row.verdict, row.superseded) for row in client.history(Filter(id="bad.txt"))]
    assert timeline == [("watermarked", False), ("error", True)]
    assert len(list(client.history(Filter(id="good.txt")))) == 1


@pytest.mark.parametrize(("mended", "errors"), [('{"text": "now whole"}\n', 0), ("", 1)])
def test_a_retry_reads_a_mended_line_unless_the_rows_have_moved(client, mended, errors):
    good = json.dumps({"text": plain(1)}) + "\n"
    Path("rows.jsonl").write_text(good + "{broken\n" + good)
    job = client.run(Path("rows.jsonl"), Detect())
    Path("rows.jsonl").write_text(good + mended + good)
    client.retry(job.id)
    assert client.wait(job.id).verdicts.get("error", 0) == errors
    assert [row.line for row in client.results(job.id)] == [1, 2, 3]


def test_an_item_that_raises_fails_alone(client, database, monkeypatch, caplog):
    real = scanning.Detector.detect

    def detect(self, texts, alpha):
        if "poison" in texts:
            raise ZeroDivisionError(texts)
        return real(self, texts, alpha)

    monkeypatch.setattr(scanning.Detector, "detect", detect)
    rows = client.detect([*map(plain, range(6)), Text(id="guilty", text="poison"), plain(9)])
    assert [(row.id, row.error) for row in rows if row.verdict == "error"] == [
        ("guilty", "processing it ended in an internal error (ZeroDivisionError)")
    ]
    assert len(rows) == 8
    assert plain(0) not in caplog.text


def test_an_item_that_kills_its_workers_fails_alone(client, database):
    job = client.submit([plain(seed) for seed in range(5)], Detect())
    while pending := waiting(client):
        with client.store.db.read() as connection:
            chunk = connection.execute(select(schema.chunks).filter_by(id=pending[0])).one()
        if chunk.start <= 3 < chunk.stop and chunk.attempts < (SPLIT_AFTER if chunk.items > 1 else ATTEMPTS):
            Leases(client.store).claim(chunk.id)
            expire_leases(client)
        else:
            run_chunk(client.store, chunk.id)
    assert [row.verdict == "error" for row in client.results(job.id)] == [False, False, False, True, False]


def test_a_missing_model_fails_the_job_with_its_name(client):
    with client.store.db.write() as connection:
        settings = client.list_profiles()[0].settings | {"model": "/no/such/model"}
        connection.execute(update(schema.profiles).values(settings=settings))
    with pytest.raises(WiremarkError, match=r"failed.*/no/such/model"):
        client.generate("Hello", Generate(profile="main"))


def test_a_submission_that_breaks_off_leaves_no_partial_job(client, small_chunks):
    def texts():
        yield from map(plain, range(30))
        raise ConnectionError

    with pytest.raises(ConnectionError):
        client.submit(texts(), Detect())
    assert waiting(client) == []
    with client.store.db.read() as connection:
        assert connection.execute(select(schema.jobs.c.state, schema.jobs.c.has_inputs)).one() == (
            "failed",
            False,
        )


@pytest.mark.parametrize(("seconds", "kept"), [("0", 0), ("3600", 1)])
def test_inputs_are_deleted_after_their_time(client, monkeypatch, seconds, kept):
    monkeypatch.setenv("WIREMARK_KEEP_INPUTS_SECONDS", seconds)
    with connect() as other:
        [row] = other.detect(plain(1))
    with client.store.db.read() as connection:
        assert connection.scalar(select(func.count()).select_from(schema.inputs)) == kept
    assert next(client.results(row.job)) == row


def test_a_large_scan_runs_in_several_processes(client):
    rows = [json.dumps({"id": number % 7, "text": plain(number, 8)}) for number in range(17_000)]
    Path("many.jsonl").write_text("\n".join(rows))
    found = client.detect(Path("many.jsonl"))
    assert [(row.line, row.id) for row in found] == [
        (number + 1, str(number % 7)) for number in range(17_000)
    ]


def test_flags_on_one_footer_are_one_group(client, database):
    footer = marked(client.store, "main", 99, words=70)
    own = [marked(client.store, "main", seed) for seed in range(2)]
    job = client.run([*own, *(f"{plain(seed, 300)} {footer}" for seed in range(4)), plain(9)], Detect())
    assert [row.group for row in client.results(job.id)] == [None, None, 1, 1, 1, 1, None]
    assert [(group.size, group.examples) for group in job.summary.groups] == [(4, ["3", "4", "5", "6"])]
    assert job.summary.expected_false_flags == pytest.approx(7e-5)


def test_waiting_prompts_of_other_jobs_join_the_batch(client):
    jobs = [
        client.submit(f"Chapter {number}", Generate(profile="main", max_new_tokens=5)) for number in range(3)
    ]

    def next_in_line():
        with client.store.db.read() as connection:
            return chunks.next_in_lane(connection, "gpu", "interactive")

    run_chunk(client.store, waiting(client)[0], "cpu", next_in_line)
    assert [client.job(job.id).state for job in jobs] == ["done"] * 3


@given(st.lists(st.sampled_from([0.0, -0.1, -1.0, -3.0, -20.0]) | st.floats(-30, 0), min_size=1, max_size=40))
def test_q_values_are_benjamini_hochberg(log_ps):
    steps, q_values = q_steps([(log_p, log_ps.count(log_p)) for log_p in sorted(set(log_ps))])
    digest = Digest(tests=len(log_ps), log_ps=steps, q_values=q_values, groups=[], members=[], skipped={})
    expected = false_discovery_control([math.exp(log_p) for log_p in log_ps])
    assert [digest.q_value(log_p) for log_p in log_ps] == pytest.approx(list(expected))


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 60))
def test_cuts_cover_a_bundle_without_gap_or_overlap(counts, pieces):
    entries = bundles.placed(0, [bundles.Entry(Part("items", count, 1)) for count in counts])
    cuts = bundles.cut(entries, 0, 1 << 30, pieces)
    assert [0, *(cut.stop for cut in cuts)] == [*(cut.start for cut in cuts), 1 << 30]
    assert sum(cut.items for cut in cuts) == sum(counts)
    assert min(cut.items for cut in cuts) > 0
    assert len(cuts) <= pieces


def test_a_large_file_is_handed_on_before_the_next_is_read():
    read = []

    def entries():
        for name in "ab":
            read.append(name)
            yield bundles.Entry(Part("file", 1, 200 << 20, name))

    assert [(len(bundle), len(read)) for bundle in bundles.bundled(entries())] == [(1, 1), (1, 2)]


def test_an_input_stored_in_pieces_is_read_whole(client, database, monkeypatch):
    texts = [plain(1), marked(client.store, "main", 2)]
    whole = [(row.sha256, row.z_score) for row in client.detect(texts)]
    monkeypatch.setattr(bundles, "PIECE_BYTES", 50)
    assert [(row.sha256, row.z_score) for row in client.detect(texts)] == whole
