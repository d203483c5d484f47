"""Private servers on loopback, for the tests and the benchmarks."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import psycopg

T = TypeVar("T")

WIREMARK = (sys.executable, "-P", "-m", "wiremark.cli")


def eventually(check: Callable[[], T | None], seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.1)
    return value


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def process(
    *command: str, env: Mapping[str, str] | None = None, log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as output:
        running = subprocess.Popen(command, env={**os.environ, **(env or {})}, stdout=output, stderr=output)
    try:
        yield running
    finally:
        running.terminate()
        running.wait()


def postgres_programs() -> Path | None:
    """Debian keeps them off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return next((Path(program).resolve().parent for program in found if program), None)


class Postgres:
    def __init__(self, folder: Path, *settings: str) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"postgresql://wiremark@127.0.0.1:{self.port}"
        options = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        self._options = " ".join(f"-c {option}" for option in options)
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            "initdb", "--username=wiremark", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
        )

    def _run(self, program: str, *arguments: str) -> None:
        command = [f"{postgres_programs()}/{program}", "-D", str(self.folder / "data"), *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        self._run("pg_ctl", "start", "--wait", "-l", str(self.folder / "log"), "-o", self._options)

    def crash(self) -> None:
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self) -> str:
        """The URL of an empty schema, which serves as well and is far quicker to make and delete."""
        name = f"wiremark_{secrets.token_hex(4)}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}/postgres?options=-csearch_path%3D{name}"


@contextmanager
def postgres(*settings: str) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder), *settings)
        server.start()
        try:
            yield server
        finally:
            server.crash()


@contextmanager
def redis(folder: Path) -> Iterator[str]:
    port = free_port()
    with process(
        "redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "", log=folder / "redis.log"
    ):
        eventually(lambda: listens(port))
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def serve(*options: str, env: Mapping[str, str], log: Path) -> Iterator[str]:
    """`wiremark serve`, as its URL."""
    port = free_port()
    with process(*WIREMARK, "serve", "--port", str(port), *options, env=env, log=log) as running:
        eventually(lambda: listens(port) or running.poll() is not None)
        if running.poll() is not None:
            raise RuntimeError(log.read_text())
        yield f"http://127.0.0.1:{port}"
