"""How quickly history answers. It fills an empty store with made-up results, so give it a new home."""

import hashlib
import math
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from scipy.special import log_ndtr
from sqlalchemy import func, literal, select

from ...core.detection.statistics import verdict
from ...core.scores import DEFAULT_ALPHA
from ...db import jobs, results, schema
from ...db.bins import DAY
from ...db.results import Result
from ...service import Search, Tally, digests
from ...service.local import LocalClient
from ...service.store import Store
from .common import timed

BATCH = 20_000
DAYS = 365


def _sha256(number: int) -> str:
    return hashlib.sha256(b"%d" % number).hexdigest()


def _made_up(numbers: range, profile: str, chance: np.random.Generator) -> list[Result]:
    """One text in a hundred is marked."""
    z = (chance.normal(size=len(numbers)) + 9 * (chance.random(len(numbers)) < 0.01)).round(2)
    return [
        Result(
            position=number,
            document=f"document-{number}",
            source="archive.jsonl",
            line=number,
            verdict=verdict(log_p, 200, 0.25, DEFAULT_ALPHA).value,
            sha256=_sha256(number),
            profile=profile,
            z_score=z_score,
            log_p=log_p,
            scored=200,
            green=50,
        )
        for number, z_score, log_p in zip(numbers, z.tolist(), log_ndtr(-z).tolist(), strict=True)
    ]


def fill(store: Store, rows: int) -> None:
    """A year of jobs, for several callers, corpora and profiles. One job holds a fifth of the rows."""
    chance, start = np.random.default_rng(0), 0
    for number in range(DAYS):
        size = rows // 5 if number == DAYS // 2 else math.ceil(rows * 0.8 / (DAYS - 1))
        ended = time.time() - (DAYS - 1 - number) * DAY
        values = {"id": f"job-{number}", "kind": "detect", "caller": f"caller-{number % 7}", "total": size}
        values |= {
            "corpus": f"corpus-{number % 5}" if number % 2 else None,
            "alpha": DEFAULT_ALPHA,
            "spec": {},
        }
        profile = f"profile-{number * 4 // DAYS}"
        with store.db.write() as connection:
            jobs.create(
                connection, state="done", finished=ended, has_inputs=False, profiles={profile: {}}, **values
            )
            job = jobs.get(connection, f"job-{number}")
        assert job is not None
        for first in range(start, start + size, BATCH):
            batch = _made_up(range(first, min(first + BATCH, start + size)), profile, chance)
            with store.db.write() as connection, patch.object(results, "Now", partial(literal, ended)):
                results.append(connection, job, batch, [])
        digests.get(store, job.id)
        start += size


def _days_ago(days: float) -> datetime:
    return datetime.fromtimestamp(time.time() - days * DAY, UTC)


def _queries(client: LocalClient) -> dict[str, Callable[[], Any]]:
    filters: list[dict[str, Any]] = [
        *({}, {"verdict": "watermarked"}, {"verdict": "not_detected"}, {"verdict": "error"}),
        *({"profile": "profile-0"}, {"job": f"job-{DAYS // 2}"}, {"job": "job-0"}, {"corpus": "corpus-1"}),
        *({"caller": "caller-3"}, {"kind": "generate"}, {"min_z": 1}, {"min_z": 4}, {"min_z": 12.9}),
        *({"max_p": 0.05}, {"max_p": 1e-36}, {"id": "document-12345"}, {"sha256": _sha256(54321)}),
        *({"since": _days_ago(30)}, {"since": _days_ago(200), "until": _days_ago(170)}),
        {"verdict": "watermarked", "profile": "profile-0", "caller": "caller-3", "corpus": "corpus-1"},
        {"job": f"job-{DAYS // 2}", "min_z": 11},
        # Bounds that fall inside a bin of the tallies, whose rows must then be read.
        *({"max_p": 0.025}, {"min_z": 1.96}, {"min_z": 3.1}, {"max_p": 0.37}, {"min_z": 0.2}),
    ]
    queries: dict[str, Callable[[], Any]] = {
        "summary of the largest job": partial(client.job, f"job-{DAYS // 2}")
    }
    for values in filters:
        name = ", ".join(f"{name}={str(value)[:14]}" for name, value in values.items()) or "no filter"
        queries[f"page: {name}"] = partial(client.history_page, Search(**values))
        for by in ("day", "corpus", "profile", "z"):
            queries[f"by {by}: {name}"] = partial(client.counts, Tally(by=by, **values))
    return queries


@click.command()
@click.option("--rows", default=5_000_000)
def main(rows: int) -> None:
    with LocalClient() as client:
        with client.store.db.read() as connection:
            present = connection.scalar(select(func.max(schema.results.c.id)))
        if not present:
            print(f"filled at {rows / timed(lambda: fill(client.store, rows))[1]:,.0f} rows/s")
        for name, query in _queries(client).items():
            print(
                f"{statistics.median(timed(query)[1] for _ in range(3)) * 1000:8.1f} ms  {name}", flush=True
            )


if __name__ == "__main__":
    main()
