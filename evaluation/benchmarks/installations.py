"""Throwaway stores and servers for the benchmarks of the service, and input for them."""

import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

import orjson
import psutil

from ...service import (
    Client,
    Detect,
    NewProfile,
    NewToken,
    Role,
    connect,
)
from .. import servers
from .common import texts

MODEL = "HuggingFaceTB/SmolLM2-135M"
MB = 1_000_000


@contextmanager
def installation(*schemes: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WIREMARK_HOME"] = f"{folder}/home"
        with connect() as client:
            for scheme in schemes:
                settings = {"model": MODEL} if scheme == "ssgw" else {}
                client.create_profile(
                    NewProfile.model_validate({"name": scheme, "scheme": scheme, "settings": settings})
                )
        yield Path(folder)


@contextmanager
def served(*schemes: str, production: bool = False, workers: int = 2) -> Iterator[Client]:
    with ExitStack() as running:
        if production:
            os.environ["WIREMARK_DATABASE_URL"] = running.enter_context(servers.postgres()).new_database()
        folder = running.enter_context(installation(*schemes))
        if production:
            os.environ["WIREMARK_BROKER_URL"] = running.enter_context(servers.redis(folder))
        with connect() as local:
            token = local.create_token(NewToken(name="benchmark", role=Role.ADMIN)).token
        options = ("--device", "cpu", "--cpu-workers", str(workers))
        url = running.enter_context(servers.serve(*options, env={}, log=folder / "log"))
        client = running.enter_context(connect(url, token))
        servers.eventually(lambda: sum(queue.workers for queue in client.status().queues) > workers)
        if schemes:
            client.run(["A first job loads the profiles."] * 20_000, Detect())
        yield client
    for name in ("WIREMARK_DATABASE_URL", "WIREMARK_BROKER_URL"):
        os.environ.pop(name, None)


def command(*arguments: object) -> tuple[float, float]:
    """Its seconds, and the most memory that any of its processes was seen to hold, in MB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [*servers.WIREMARK, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while True:
        with suppress(subprocess.TimeoutExpired):
            told = process.communicate(timeout=0.2)[1]  # Unlike `wait`, it returns as soon as that ends.
            if process.returncode:
                raise RuntimeError(f"wiremark {arguments} failed: {told.decode()}")
            return time.perf_counter() - start, peak / MB
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, *(own.memory_info().rss for own in (process, *process.children())))


def prose(data: Path) -> list[str]:
    found = [
        text
        for pattern in ("human/c4*", "human/forum*", "human/books*", "llm/*")
        for text in texts(data, pattern)
    ]
    return random.Random(0).sample(found, len(found))


def write_rows(
    path: Path, documents: Iterator[str], *, count: int | None = None, size: float = float("inf")
) -> int:
    """Returns how many characters of text it wrote."""
    characters = 0
    with path.open("wb") as file:
        for number, text in enumerate(islice(documents, count)):
            file.write(orjson.dumps({"id": number, "text": f"{number} {text}"}) + b"\n")
            characters += len(text)
            if file.tell() >= size:
                break
    return characters
