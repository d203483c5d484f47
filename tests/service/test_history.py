import csv
import io
import math
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness import marked, plain
from wiremark.service import Detect, Filter, Search, Tally, Text


@pytest.fixture
def rows(client, database, monkeypatch):
    """Three jobs for two profiles, spread over many lookup blocks. Each item's findings, oldest first."""
    monkeypatch.setattr("wiremark.db.results.BLOCK_BITS", 2)
    client.rotate_profile("main")
    texts = [*map(plain, range(6)), *(marked(client.store, name, 1) for name in ("main", "main.2")), "", "Hi"]
    return [row for seed in range(3) for row in client.detect(random.Random(seed).sample(texts, 8))]


def expected(rows, by):
    for row in reversed(rows):
        for score in [s for s in row.scores if s.profile == by.profile] if by.profile else [row]:
            equal = {
                "verdict": score.verdict,
                "job": row.job,
                "id": row.id,
                "sha256": row.sha256,
                "kind": row.kind,
            }
            if (
                all(getattr(by, name) in (None, value) for name, value in equal.items())
                and (by.min_z is None or (score.z_score is not None and score.z_score >= by.min_z))
                and (by.max_p is None or (score.p_value is not None and score.p_value <= by.max_p))
                and (by.since is None or row.time >= by.since)
                and (by.until is None or row.time < by.until)
            ):
                yield row, score


def paged(client, cursor=None, **search):
    page = client.history_page(Search(cursor=cursor, **search))
    yield from page.rows
    if page.next:
        yield from paged(client, page.next, **search)


def test_any_filter_gives_the_rows_and_counts_of_a_plain_scan(client, rows):
    between = rows[7].time + (rows[8].time - rows[7].time) / 2
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    choices = {
        "verdict": ["watermarked", "not_detected", "error"],
        "profile": ["main", "main.2"],
        "job": [rows[0].job, rows[-1].job],
        "kind": ["detect", "embed"],
        "id": ["1", "5"],
        "sha256": [row.sha256 for row in rows if row.sha256],
        "min_z": [-1e308, -1, 0.3, 4, 4.2, 1e308],
        "max_p": [1, 0.5, 0.63, 0.05, 1e-6],
        "since": [between, midnight - timedelta(1), midnight + timedelta(2)],
        "until": [between, midnight + timedelta(2)],
    }
    chance, matched = random.Random(0), 0
    for _ in range(120):
        values = {
            name: chance.choice(choices[name])
            for name in chance.sample(sorted(choices), chance.randint(0, 3))
        }
        wanted = list(expected(rows, Filter(**values)))
        found = list(paged(client, limit=5, **values))
        assert [(row.job, row.id, row.profile, row.q_value) for row in found] == [
            (row.job, row.id, score.profile, score.q_value) for row, score in wanted
        ], values
        strongest = list(paged(client, limit=3, sort="strongest", **values))
        oldest = found[::-1]  # Ties keep this order.
        assert strongest == sorted(oldest, key=lambda row: 1 if row.log_p is None else row.log_p)
        bins = Counter(math.floor(score.z_score * 2) / 2 for _, score in wanted if score.z_score is not None)
        assert {count.key: count.total for count in client.counts(Tally(by="z", **values))} == bins, values
        assert sum(count.total for count in client.counts(Tally(**values))) == len(wanted), values
        matched += bool(wanted)
    assert matched > 50


def test_counts_by_profile_give_each_its_own_verdicts(client, rows):
    own = Counter((score.profile, score.verdict) for row in rows for score in row.scores or [row])
    counts = client.counts(Tally(by="profile"))
    assert {(count.key, verdict): n for count in counts for verdict, n in count.verdicts.items()} == own


def test_a_file_is_found_by_its_own_hash(client):
    Path("page.html").write_text(f"<p>{plain(1)}</p>")
    [row] = client.detect(Path("page.html"))
    assert row.sha256 != row.file_sha256
    assert [found.id for found in client.history(Filter(sha256=row.file_sha256.upper()))] == ["page.html"]


def test_csv_keeps_text_as_text(client, cli):
    ids = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", 'a;=2,"b"\nc', "é'; DROP TABLE results; --"]
    client.run([Text(id=id, text=plain(1)) for id in ids], Detect())
    exported = list(csv.DictReader(io.StringIO(cli("history", "--csv").stdout_bytes.decode("utf-8-sig"))))
    assert [row["id"] for row in reversed(exported)] == [f"'{id}" for id in ids[:5]] + ids[5:]
    assert float(exported[0]["z_score"]) == next(client.history(Filter(id=ids[-1]))).z_score
