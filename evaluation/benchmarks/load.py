"""Many clients on one token, each submitting one text after another to a private server on loopback."""

import http.client
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import click
import numpy as np
import orjson

from ...service import Filter, JobQuery, NewProfile, NewToken, Role
from ...service.local import LocalClient
from ...service.settings import Settings
from .. import servers
from .common import data_option, texts
from .installations import MODEL


def _client(url: str, token: str, name: int, sample: list[str], end: float) -> list[tuple[int, float, str]]:
    """Each request's status (0 if it broke off), seconds and job."""
    seen = []
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        for number in count():
            if (start := time.perf_counter()) > end:
                break
            body = orjson.dumps({"items": [sample[(name * 97 + number) % len(sample)]]})
            headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
            try:
                connection.request(
                    "POST", "/v1/jobs/detect", body, headers | {"idempotency-key": f"{name}-{number}"}
                )
                reply = connection.getresponse()
                status, answer = reply.status, reply.read()
            except (OSError, http.client.HTTPException):
                connection.close()
                status = 0
            seen.append(
                (status, time.perf_counter() - start, orjson.loads(answer)["id"] if status == 202 else "")
            )
    return seen


@click.command()
@data_option
@click.option("--clients", default=200)
@click.option("--seconds", default=60.0)
@click.option("--production", is_flag=True, help="PostgreSQL and Redis. Default: SQLite and files.")
def main(data: Path, clients: int, seconds: float, production: bool) -> None:
    sample = [text[:1500] for text in texts(data, "human/*.jsonl")[:2000]]
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        settings = Settings(home=folder / "home")
        if production:
            settings.database_url = running.enter_context(servers.postgres()).new_database()
            settings.broker_url = running.enter_context(servers.redis(folder))
        store, env, log = running.enter_context(LocalClient(settings)), settings.environment(), folder / "log"
        store.create_profile(NewProfile(name="main", scheme="ssgw", settings={"model": MODEL}))
        token = store.create_token(NewToken(name="load", role=Role.SUBMITTER)).token
        running.enter_context(
            servers.process(*servers.WIREMARK, "worker", "--queue", "cpu", env=env, log=log)
        )
        url = running.enter_context(servers.serve("--no-workers", env=env, log=log))

        def drained() -> bool:
            time.sleep(0.5)
            return not any(store.list_jobs(JobQuery(state=state, limit=1)) for state in ("queued", "running"))

        warming = _client(url, token, clients, sample, time.perf_counter() + 0.1)
        servers.eventually(drained)
        start = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            runs = pool.map(lambda name: _client(url, token, name, sample, start + seconds), range(clients))
            statuses, waits, jobs = zip(*(request for run in runs for request in run), strict=True)
        took, accepted = time.perf_counter() - start, list(filter(None, jobs))
        p50, p99, worst = np.quantile(waits, [0.5, 0.99, 1]) * 1000
        click.echo(f"{clients} clients for {took:.1f} s on {os.cpu_count()} cores: {dict(Counter(statuses))}")
        click.echo(
            f"{len(accepted) / took:.0f} jobs/s accepted; p50 {p50:.0f}, p99 {p99:.0f}, most {worst:.0f} ms"
        )
        servers.eventually(drained, 3600)
        click.echo(f"the last job ended {time.perf_counter() - start - took:.1f} s later")
        found = Counter(row.job for row in store.history(Filter()) if row.verdict != "error")
        expected = Counter([*accepted, *(job for _, _, job in warming)])
        click.echo(
            f"{(expected - found).total()} jobs lack a result, {(found - expected).total()} results too many"
        )


if __name__ == "__main__":
    main()
