from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select, update

from harness import marked, plain
from wiremark.db import results, schema
from wiremark.db import retention as stored
from wiremark.service import (
    Detect,
    Filter,
    Generate,
    JobQuery,
    NewCorpus,
    NewWebhook,
    NotFound,
    Purge,
    Tally,
    Text,
    WiremarkError,
    outbox,
    retention,
)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for name, value in {"JOBS": 2, "ROWS": 3, "SECONDS": 0, "PAUSE_SECONDS": 0}.items():
        monkeypatch.setattr(retention, name, value)
    monkeypatch.setattr(results, "BLOCK_BITS", 2)


def now():
    return datetime.now(UTC) + timedelta(milliseconds=1)


def check_tallies(client):
    for by in ({}, {"min_z": 0}, {"max_p": 0.5}):
        rows = Counter(row.verdict for row in client.history(Filter(**by)) if not row.superseded)
        assert sum((Counter(count.verdicts) for count in client.counts(Tally(**by))), Counter()) == rows
    for job in client.list_jobs(JobQuery()):
        assert job.done == len(list(client.results(job.id)))


def test_old_jobs_go_and_the_rest_stays_true(client, database, cli):
    client.rotate_profile("main")  # Two rows for each text.
    texts = [Text(id="same", text=marked(client.store, "main", 1)), plain(1), plain(2), ""]
    old = [client.run(texts, Detect(), idempotency_key=str(number)).id for number in range(3)]
    client.wait(client.retry(old[0]).id)  # Leaves a superseded row.
    unfinished, before = client.submit("text", Detect()), now()
    new = client.detect(texts)

    [purged] = cli("purge", "--before", before.isoformat(), "--json").rows
    assert (purged["jobs"], purged["results"], purged["kept"]) == (3, 3 * 7 + 1, 0)
    assert {job.id for job in client.list_jobs(JobQuery())} == {unfinished.id, new[0].job}
    assert list(client.results(new[0].job)) == new
    for by in (Filter(id="same"), Filter(sha256=new[0].sha256), Filter(verdict="watermarked")):
        assert [row.job for row in client.history(by)] == [new[0].job]
    check_tallies(client)
    assert sum(entry.details["result"]["jobs"] for entry in client.log() if entry.action == "purge") == 3

    client.cancel(unfinished.id)
    client.purge(Purge(before=now()))
    with client.store.db.read() as connection:
        for name in ("jobs", "results", "tallies", "digests", "inputs", "chunks"):
            assert connection.scalar(select(func.count()).select_from(schema.metadata.tables[name])) == 0
    again = client.run(texts, Detect(), idempotency_key="0")
    assert [row.job for row in client.history(Filter(id="same"))] == [again.id]


def test_a_purge_that_stops_halfway_shows_it(client):
    job = client.run([plain(seed) for seed in range(8)], Detect()).id
    assert client.purge_some(Purge(before=now())).more
    assert (client.job(job).state, client.job(job).error, client.job(job).done) == (
        "failed",
        stored.PURGING,
        5,
    )
    check_tallies(client)
    with pytest.raises(WiremarkError, match="no longer stored"):
        client.retry(job)
    assert client.purge(Purge(before=now())).results == 5


def test_no_flag_of_a_corpus_loses_its_evidence(client, database, tmp_path):
    (folder := tmp_path / "corpus").mkdir()
    (folder / "flagged.txt").write_text(marked(client.store, "main", 1))
    (folder / "gone.txt").write_text(plain(1))
    client.add_corpus(NewCorpus(name="c", location=str(folder)))
    first, idle = client.audit("c"), client.audit("c")
    (folder / "gone.txt").unlink()
    last, before = client.audit("c"), now()

    purged = client.purge(Purge(before=before))
    assert (purged.jobs, purged.kept, client.corpus("c").last_audit) == (1, 2, last.id)
    with pytest.raises(NotFound):
        client.job(idle.id)
    assert [flag.job for flag in client.flags("c")] == [first.id]

    renewed = client.audit("c")
    assert (renewed.done, renewed.report.flagged, renewed.report.new) == (1, 0, 0)
    purged = client.purge(Purge(before=before))
    assert (purged.jobs, purged.kept, [flag.job for flag in client.flags("c")]) == (2, 0, [renewed.id])
    assert client.audit("c").done == 0
    check_tallies(client)


def test_a_job_stays_until_its_webhook_has_it(client):
    job = client.run(plain(1), Detect()).id
    client.add_webhook(NewWebhook(name="hook", url="http://127.0.0.1:9/"))
    with client.store.db.write() as connection:
        outbox.announce(connection, "job.finished", job=job, corpus=None)
    assert client.purge(Purge(before=now())).kept == 1
    client.remove_webhook("hook")
    assert client.purge(Purge(before=now())).jobs == 1


def test_texts_alone_can_go(client, database, home):
    def generated(word):
        """Rows as a generate job leaves them, without loading a model."""
        job = client.submit(["prompt"] * 4, Generate(profile="main")).id
        output = f'{{"text": "{word * 3000}"}}'
        rows = [
            results.Result(at, str(at), None, None, "weak", sha256="0" * 64, output=output) for at in range(4)
        ]
        with client.store.db.write() as connection:
            row = connection.execute(select(schema.jobs).filter_by(id=job)).one()
            results.append(connection, row, rows, [])
            connection.execute(update(schema.chunks).filter_by(job=job).values(state="done"))
        return client.cancel(job).id

    old, before, new = generated("forgotten "), now(), generated("remembered ")
    assert client.purge(Purge(before=before, texts_only=True)).texts == 4
    assert {(row.text, row.verdict, row.sha256) for row in client.results(old)} == {(None, "weak", "0" * 64)}
    assert all("remembered" in row.text for row in client.results(new))
    if database == "sqlite":
        on_disk = b"".join(path.read_bytes() for path in home.glob("wiremark.db*"))
        assert (b"forgotten forgotten" in on_disk, b"remembered remembered" in on_disk) == (False, True)


def test_a_time_in_the_future_is_a_mistake(client):
    with pytest.raises(WiremarkError, match="future"):
        client.purge(Purge(before=now() + timedelta(days=1)))
