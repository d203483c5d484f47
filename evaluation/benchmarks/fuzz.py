"""Schemathesis against a private server on loopback, with no worker and no dispatcher."""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click
import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...api.app import make_app
from ...service import Detect, NewCorpus, NewProfile, NewSchedule, NewToken, Role
from ...service.local import LocalClient
from ...service.settings import Settings
from .. import servers
from .installations import MODEL

NAMED = re.compile(r"^/v1/(jobs|profiles|tokens|corpora|schedules)/(?!detect|embed|generate|import)[^/]+")


class Pinned:
    """Counts statuses, and replaces every generated address, folder and model before the app sees it."""

    def __init__(self, app: ASGIApp, corpus: Path, job: str, url: str) -> None:
        self.app, self.job, self.chance = app, job, random.Random(0)
        self.pins = {"url": url, "location": str(corpus), "revision": "main"}
        self.pins |= {"model": MODEL, "masked_model": MODEL}
        self.statuses: Counter[int] = Counter()

    def _pin(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {
            name: self.pins.get(name, value) if isinstance(value, str) else value for name, value in pairs
        }

    def _real(self, match: re.Match[str]) -> str:
        """Generated names alone would only ever meet 404. The run's own token is left alone."""
        real = f"/v1/{match[1]}/{self.job if match[1] == 'jobs' else 'spare'}"
        return real if match[0] == "/v1/tokens/fuzz" or self.chance.random() < 0.3 else match[0]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await Request(scope, receive).body()
        with suppress(ValueError, RecursionError):
            body = json.dumps(json.loads(body, object_pairs_hook=self._pin)).encode()
        scope["path"] = NAMED.sub(self._real, scope["path"])
        # No job ends here, so waiting for one would only cost time.
        scope["query_string"] = re.sub(rb"wait=[\d.]+(?=&|$)", b"wait=0", b"wait=0&" + scope["query_string"])
        if not scope["path"].startswith("/v1/jobs/") or (
            scope["method"] == "GET" and scope["path"][-5:] != "/wait"
        ):
            scope["query_string"] = scope["query_string"].removeprefix(b"wait=0&")
        messages = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return messages.pop() if messages else await receive()

        async def counting(message: Message) -> None:
            if "status" in message:
                self.statuses[message["status"]] += 1
            await send(message)

        await self.app(scope, replay, counting)


def _stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("socket.connect", "socket.getaddrinfo"):
        return
    if (arguments[1][0] if event == "socket.connect" else arguments[0]) not in (None, "127.0.0.1"):
        raise PermissionError("the server under test may not reach out")


@click.command()
@click.option("--schemathesis", default="schemathesis", help="The program, which Wiremark does not install.")
@click.option("--requests", default=10_000, help="Rounds are run until there were this many.")
@click.option("--minutes", default=30.0, help="Or until this time is up.")
@click.option("--postgres", is_flag=True, help="Default: SQLite.")
def main(schemathesis: str, requests: int, minutes: float, postgres: bool) -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.addaudithook(_stay_on_loopback)
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        url = running.enter_context(servers.postgres("fsync=off")).new_database() if postgres else None
        client = running.enter_context(LocalClient(Settings(home=folder / "home", database_url=url)))
        for name in ("main", "spare"):
            client.create_profile(NewProfile(name=name, scheme="kgw", settings={"model": MODEL}))
        client.make_default_profile("main")
        (corpus := folder / "corpus").mkdir()
        (corpus / "a.txt").write_text("A few words to scan, and then a few more.")
        client.add_corpus(NewCorpus(name="spare", location=str(corpus)))
        client.add_schedule(NewSchedule(name="spare", corpus="spare", cron="0 2 * * *"))
        _, token = (
            client.create_token(NewToken(name=name, role=Role.ADMIN)).token for name in ("spare", "fuzz")
        )
        job, port = client.run([corpus, ""], Detect()).id, servers.free_port()
        app = Pinned(make_app(client.store), corpus, job, f"http://127.0.0.1:{port}/health")
        server = uvicorn.Server(uvicorn.Config(app, port=port, lifespan="off", log_level="warning"))
        threading.Thread(target=server.run, daemon=True).start()
        servers.eventually(lambda: server.started)
        command = [
            schemathesis,
            "run",
            f"http://127.0.0.1:{port}/openapi.json",
            f"-Hauthorization: Bearer {token}",
        ]
        command += ["--checks=not_a_server_error", "--max-redirects=0", "--no-shrink", "--warnings=off"]
        command += ["--continue-on-failure", "--suppress-health-check=all", "--request-timeout=120"]
        end = time.monotonic() + 60 * minutes
        for seed in range(20):
            # Deriving and calibrating keys is slow by design, so those routes get only the first round.
            later = [
                "--phases=fuzzing",
                "--max-examples=200",
                "--exclude-path-regex=profiles/.*(port|rotate)$",
            ]
            scope = later if seed else ["--phases=coverage,fuzzing", "--max-examples=10"]
            with subprocess.Popen([*command, *scope, f"--seed={seed}"], cwd=folder) as run:
                while (
                    wanted := app.statuses.total() < requests and time.monotonic() < end
                ) and run.poll() is None:
                    time.sleep(1)
                run.terminate()
            if not wanted:
                break
    failed = sum(number for status, number in app.statuses.items() if status >= 500)
    click.echo(
        f"{app.statuses.total():,} requests, {failed} of them 5xx: {dict(sorted(app.statuses.items()))}"
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
