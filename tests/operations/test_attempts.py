"""Which failures count against an item."""

import sqlite3
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import select, text, update
from sqlalchemy.exc import DBAPIError, OperationalError

from harness import plain
from wiremark.db import chunks, schema
from wiremark.db.database import outage
from wiremark.evaluation.servers import eventually
from wiremark.service import Detect, WiremarkError, connect, upkeep
from wiremark.service.children import BLAME_FOR_CRASH
from wiremark.service.execution import ATTEMPTS, SPLIT_AFTER, run_chunk
from wiremark.service.leases import Leases
from wiremark.service.work import Work


def first_waiting(client):
    with client.store.db.read() as connection:
        return connection.execute(select(schema.chunks).filter_by(state="pending")).first()


def test_outages_never_fail_an_item(client, monkeypatch):
    job, full = client.submit(plain(1), Detect()), sqlite3.OperationalError("database or disk is full")
    full.sqlite_errorcode = sqlite3.SQLITE_FULL

    def record(_):
        raise OperationalError(None, None, full)

    with monkeypatch.context() as patch:
        patch.setattr(Work, "record", record)
        for _ in range(2 * ATTEMPTS):
            with pytest.raises(OperationalError):
                run_chunk(client.store, first_waiting(client).id)
    assert client.wait(job.id).verdicts == {"not_detected": 1}


def test_a_worker_that_outlives_its_lease_takes_its_attempt_back(client, database):
    client.submit(plain(1), Detect())
    with Leases(client.store) as leases:
        leases.claim(first_waiting(client).id)
        with client.store.db.write() as connection:
            connection.execute(update(schema.chunks).values(lease_ends=0))
            chunks.take_back_expired(connection)
        assert first_waiting(client).attempts == 1
    assert first_waiting(client).attempts == 0


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(size=st.integers(1, 300), data=st.data())
def test_an_item_that_crashes_is_found_in_a_few_crashes(client, size, data):
    guilty, crashes = data.draw(st.integers(0, size - 1)), 0
    job = client.submit([plain(seed, 5) for seed in range(size)], Detect())
    while chunk := first_waiting(client):
        if chunk.start <= guilty < chunk.stop and chunk.attempts < (
            SPLIT_AFTER if chunk.items > 1 else ATTEMPTS
        ):
            Leases(client.store, "doomed").claim(chunk.id)
            with client.store.db.write() as connection:
                crashes += len(chunks.take_back_from(connection, "doomed", BLAME_FOR_CRASH))
        else:
            run_chunk(client.store, chunk.id)
    assert [row.verdict == "error" for row in client.results(job.id)] == [n == guilty for n in range(size)]
    assert 2 <= crashes <= 5


def test_a_result_that_cannot_be_stored_ends_the_job(client, monkeypatch):
    monkeypatch.setattr(Work, "record", lambda _: 1 / 0)
    with pytest.raises(WiremarkError, match="could not be pinned on one item"):
        client.detect(plain(1))


def test_a_worker_with_an_old_secret_leaves_the_job_to_others(client, monkeypatch):
    job = client.submit(plain(1), Detect())
    monkeypatch.setenv("WIREMARK_MASTER_SECRET", "x" * 40)
    with connect() as stale, pytest.raises(WiremarkError, match="does not open"):
        run_chunk(stale.store, first_waiting(client).id)
    assert client.wait(job.id).state == "done"


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_only_a_silent_writer_is_evicted(client, database):
    client.submit(plain(1), Detect())
    client.store.settings.lease_seconds = 0.2
    chunk = first_waiting(client).id
    with client.store.db.read() as reader, client.store.db.read() as writer:
        reader.execute(text("SELECT 1"))
        chunks.claim(writer, chunk, 30)
        time.sleep(0.3)
        upkeep.take_back_leases(client.store)
        eventually(lambda: Leases(client.store).claim(chunk))
        with pytest.raises(DBAPIError) as evicted:
            writer.commit()
        with pytest.raises(DBAPIError) as mistaken:
            reader.execute(text("SELECT 1 / 0"))
    assert (bool(outage(evicted.value)), outage(mistaken.value)) == (True, None)
