"""A private installation of real processes, and the faults that can befall it."""

import os
import random
import resource
import secrets
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import redis

from ...service.settings import Settings
from .. import servers
from ..servers import WIREMARK, eventually
from . import faults_traps

GONE = psutil.NoSuchProcess


def alive(process: psutil.Process) -> bool:
    with suppress(GONE):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(GONE):
            process.send_signal(number)


class Stage(ExitStack):
    """Like a service manager, `revive` starts whatever is not running."""

    def __init__(self, embedded: bool, settings: Mapping[str, float], tmpfs: bool, log: Path) -> None:
        super().__init__()
        self.embedded, self.tmpfs, self.log = embedded, tmpfs, log
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)  # For PostgreSQL's user.
        (disk := self.folder / "disk").mkdir()
        if tmpfs:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=768m", "tmpfs", disk], check=True)
            self.callback(subprocess.check_call, ["umount", "--lazy", str(disk)])
        self.port, self.redis_port = servers.free_port(), servers.free_port()
        self.commands: dict[str, tuple[str, ...]]
        serve = (*WIREMARK, "serve", "--port", str(self.port))
        self.commands = {"api": (*serve, "--device", "cpu", "--cpu-workers", "{}")}
        self.cpu_workers = 2
        self.postgres: servers.Postgres | None = None
        values: dict[str, object] = {
            "home": disk / "home",
            "master_secret": secrets.token_hex(32),
            **settings,
        }
        if not embedded:
            (disk / "postgres").mkdir()
            self.postgres = servers.Postgres(disk / "postgres", "fsync=off", "max_wal_size=128MB")
            self.postgres.start()
            self.callback(self._crash_postgres)
            values["database_url"] = self.postgres.new_database()
            values["broker_url"] = f"redis://127.0.0.1:{self.redis_port}/0"
            worker = (*WIREMARK, "worker", "--device", "cpu", "--queue")
            self.commands = {
                "redis": (
                    "redis-server",
                    "--port",
                    str(self.redis_port),
                    "--bind",
                    "127.0.0.1",
                    "--save",
                    "",
                ),
                "api": (*serve, "--no-workers"),
                "dispatcher": (*WIREMARK, "dispatcher"),
                "cpu": (*worker, "cpu", "--concurrency", "{}"),
                "gpu": (*worker, "gpu"),
            }
        self.settings = Settings.model_validate(values)
        self.traps = self.folder / "traps"
        self._environment = os.environ | self.settings.environment() | faults_traps.plant(self.traps, 0.3)
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self._seen: set[psutil.Process] = set()
        self.callback(lambda: send([*self._seen, *self.everyone()], signal.SIGKILL))

    def revive(self) -> None:
        if self.postgres and not servers.listens(self.postgres.port):
            with suppress(subprocess.CalledProcessError):  # It may still be going down.
                self.postgres.start()
        for name, command in self.commands.items():
            if name not in self.running or self.running[name].poll() is not None:
                command = tuple(str(self.cpu_workers) if word == "{}" else word for word in command)
                own_home = {} if name == "api" else {"WIREMARK_HOME": str(self.folder / name)}
                with self.log.open("ab") as output:
                    shown = subprocess.DEVNULL if name == "redis" else output
                    self.running[name] = subprocess.Popen(
                        command,
                        env=self._environment | own_home,
                        cwd=self.folder,
                        stdout=shown,
                        stderr=shown,
                        start_new_session=True,
                    )

    def family(self, name: str) -> list[psutil.Process]:
        """A started process and then its descendants. Only these are ever signalled."""
        if self.running[name].poll() is not None:
            return []
        head = psutil.Process(self.running[name].pid)
        self._seen.update(found := [head, *head.children(recursive=True)])
        return found

    def everyone(self) -> list[psutil.Process]:
        return [process for name in self.running for process in self.family(name)]

    def owner(self, queue: str) -> str:
        return "api" if self.embedded else queue

    def children(self, queue: str) -> list[psutil.Process]:
        found = []
        for process in self.family(self.owner(queue))[1:]:
            with suppress(GONE):
                found += [process] * (process.cmdline()[-2:] == [queue, "cpu"])
        return found

    def end(self, name: str, number: signal.Signals) -> None:
        """Signal only the main process, and see that nothing outlives it."""
        family = self.family(name)
        send(family[:1], number)
        self.running[name].wait(300)
        eventually(lambda: not any(map(alive, family)), 300)

    def _crash_postgres(self) -> None:
        assert self.postgres
        with suppress(subprocess.CalledProcessError):
            self.postgres.crash()

    def _postgres_processes(self) -> list[psutil.Process]:
        if not self.postgres:
            return []
        head = psutil.Process(int((self.postgres.folder / "data/postmaster.pid").read_text().split()[0]))
        return [head, *head.children()]

    @contextmanager
    def full_disk(self) -> Iterator[None]:
        """Without a file system of our own to fill, no process may write a byte to any file."""
        if self.tmpfs:
            with (filler := self.folder / "disk/filler").open("wb", buffering=0) as file, suppress(OSError):
                while True:
                    file.write(bytes(1 << 20))
            yield
            filler.unlink()
            return
        self._limit_files(0)
        yield
        self._limit_files(resource.RLIM_INFINITY)

    def _limit_files(self, size: int) -> None:
        with suppress(GONE, FileNotFoundError):
            for process in self.everyone() + self._postgres_processes():
                with suppress(GONE):
                    process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


Fault = Callable[[Stage, str, random.Random], AbstractContextManager[None]]
"""Lasts as long as its block. It is given the queue whose workers are busy."""

FAULTS: dict[str, Fault] = {}
NEED_SERVERS = {"kill_dispatchers", "kill_redis", "freeze_redis", "crash_postgres"}
# These are held past a lease. The others are over at once, or end by themselves.
LASTING = {
    "freeze_worker",
    "freeze_worker_in_transaction",
    "fill_disk",
    "kill_redis",
    "freeze_redis",
    "crash_postgres",
}


def fault(steps: Callable[[Stage, str, random.Random], Iterator[None]]) -> None:
    FAULTS[steps.__name__] = contextmanager(steps)


@contextmanager
def _frozen(processes: list[psutil.Process]) -> Iterator[None]:
    send(processes, signal.SIGSTOP)
    yield
    send(processes, signal.SIGCONT)


def _spring(stage: Stage, trap: str) -> None:
    def sprung() -> bool:
        stage.revive()  # The fault before this one may have left no worker to walk into it.
        return not (stage.traps / trap).exists()

    (stage.traps / trap).touch()
    eventually(sprung, 300)


@fault
def kill_worker(stage: Stage, queue: str, _: random.Random) -> Iterator[None]:
    """With all its processes, as when a machine goes down."""
    send(stage.family(stage.owner(queue)), signal.SIGKILL)
    yield


@fault
def kill_worker_parent(stage: Stage, queue: str, _: random.Random) -> Iterator[None]:
    stage.end(stage.owner(queue), signal.SIGKILL)
    yield


@fault
def stop_worker(stage: Stage, queue: str, _: random.Random) -> Iterator[None]:
    stage.end(stage.owner(queue), signal.SIGTERM)
    yield


@fault
def kill_children(stage: Stage, queue: str, _: random.Random) -> Iterator[None]:
    send(stage.children(queue), signal.SIGKILL)
    yield


@fault
def kill_child_in_transaction(stage: Stage, *_: object) -> Iterator[None]:
    _spring(stage, "SIGKILL")
    yield


@fault
def freeze_children(stage: Stage, queue: str, _: random.Random) -> Iterator[None]:
    """For good."""
    send(stage.children(queue), signal.SIGSTOP)
    yield


@fault
def freeze_child_in_transaction(stage: Stage, *_: object) -> Iterator[None]:
    """For good."""
    _spring(stage, "SIGSTOP")
    yield


@fault
def freeze_worker(stage: Stage, queue: str, _: random.Random) -> Iterator[None]:
    """It wakes to find its leases gone."""
    with _frozen(stage.family(stage.owner(queue))):
        yield


@fault
def freeze_worker_in_transaction(stage: Stage, queue: str, _: random.Random) -> Iterator[None]:
    """Its parent is frozen too, and so cannot kill it."""
    _spring(stage, "SIGSTOP")
    with _frozen(stage.family(stage.owner(queue))[:1]):
        yield
        send(stage.family(stage.owner(queue)), signal.SIGCONT)


@fault
def kill_api(stage: Stage, *_: object) -> Iterator[None]:
    stage.end("api", signal.SIGKILL)
    yield


@fault
def kill_dispatchers(stage: Stage, *_: object) -> Iterator[None]:
    """The API has one too."""
    send(stage.family("dispatcher") + stage.family("api"), signal.SIGKILL)
    yield


@fault
def flush_broker(stage: Stage, *_: object) -> Iterator[None]:
    if stage.embedded:
        for message in (stage.settings.home / "broker").glob("*.msg"):
            message.unlink(missing_ok=True)
    else:
        eventually(lambda: servers.listens(stage.redis_port))
        with redis.Redis("127.0.0.1", stage.redis_port) as broker:
            broker.flushall()
    yield


@fault
def kill_redis(stage: Stage, *_: object) -> Iterator[None]:
    stage.end("redis", signal.SIGKILL)
    yield


@fault
def freeze_redis(stage: Stage, *_: object) -> Iterator[None]:
    with _frozen(stage.family("redis")):
        yield


@fault
def crash_postgres(stage: Stage, *_: object) -> Iterator[None]:
    stage._crash_postgres()
    yield


@fault
def fill_disk(stage: Stage, *_: object) -> Iterator[None]:
    with stage.full_disk():
        yield
