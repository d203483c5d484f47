"""The worker processes of `wiremark serve`."""

import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from types import TracebackType
from typing import Self

from ..workers.loops import Loop
from ..workers.worker import checked_device, cuda_devices

log = logging.getLogger(__name__)

SUPERVISED = "WIREMARK_SUPERVISED"
DRAIN_SECONDS = 60


class Supervisor:
    """Starts the workers, restarts any that dies, and lets them finish their chunks at the end."""

    def __init__(self, device: str | None, cpu_workers: int | None) -> None:
        self._device = device and checked_device(device)
        self._cpu = ("--queue", "cpu", *(("--concurrency", str(cpu_workers)) if cpu_workers else ()))
        self._workers: dict[tuple[str, ...], subprocess.Popen[bytes]] = {}
        self._loop = Loop("supervising the workers", 2, self._keep_running)

    def __enter__(self) -> Self:
        self._loop.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._loop.stop()
        for worker in self._workers.values():
            worker.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                for worker in self._workers.values():
                    worker.wait(DRAIN_SECONDS)
        finally:
            for worker in self._workers.values():
                _kill(worker)

    def _keep_running(self) -> None:
        if not self._workers:
            self._start(self._cpu)
            devices = [self._device] if self._device else cuda_devices() or ["cpu"]
            log.info("generating on %s", ", ".join(devices))
            for device in devices:
                self._start(("--queue", "gpu", "--device", device))
        for arguments, worker in self._workers.items():
            if worker.poll() is not None:
                log.warning(
                    "restarting the %s worker, which ended with status %d", arguments[1], worker.returncode
                )
                _kill(worker)
                self._start(arguments)

    def _start(self, arguments: tuple[str, ...]) -> None:
        # In a group of its own: a signal that reached its pool's processes would abort their chunks.
        self._workers[arguments] = subprocess.Popen(
            [sys.executable, "-P", "-m", str(__package__), "worker", *arguments],
            env=os.environ | {SUPERVISED: "1"},
            stdin=subprocess.PIPE,
            process_group=0,
        )


def _kill(worker: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(worker.pid, signal.SIGKILL)
    worker.wait()


def end_with_supervisor() -> None:
    """A supervised worker's standard input closes when its supervisor dies, however that dies."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if os.environ.pop(SUPERVISED, None):
        threading.Thread(target=watch, daemon=True).start()
