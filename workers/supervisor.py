"""Keeping a machine's worker processes running.

Each is a Celery worker that runs one chunk at a time in its own process. Celery's own pool would not notice
a frozen process, and on the embedded broker its processes share a lock that a killed one never releases.
"""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

from ..core.errors import WiremarkError
from ..service import children
from ..service.children import Child, cores, threads_each
from ..service.settings import Settings
from .broker import make_app
from .loops import Loop

log = logging.getLogger(__name__)

# So that a process that can't start doesn't spin.
SECONDS_BETWEEN_STARTS, SECONDS_AFTER_FAILURE = 1, 5
# These libraries would write tables and bars between the lines of JSON.
QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def cuda_devices() -> list[str]:
    """Asked in another process, so that this one stays free of torch."""
    probe = [sys.executable, "-P", "-c", "import torch; print(torch.cuda.device_count())"]
    printed = subprocess.run(probe, capture_output=True, text=True, check=True, process_group=0).stdout
    return [f"cuda:{index}" for index in range(int(printed.split()[-1]))]


def checked_device(device: str | None) -> str:
    if device == "cpu":
        return device
    cards = cuda_devices()
    if not cards:
        raise WiremarkError("this machine has no CUDA device; to generate on its CPU, add --device cpu")
    if device not in (None, "cuda", *cards):
        raise WiremarkError(f"there is no device {device!r}; the devices are cpu, {', '.join(cards)}")
    return device if device in cards else cards[0]


class Supervisor:
    """It never touches the database, so no lock that a frozen process holds can keep it from acting."""

    def __init__(self, settings: Settings) -> None:
        make_app(settings)  # Refuses a bad broker URL once, rather than in every process.
        self._settings = settings
        self._children: list[Child] = []
        self._hiring: threading.Thread | None = None
        self._loop = Loop("supervising the workers", 0.2, self._keep_running)

    def __enter__(self) -> Self:
        self._loop.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._loop.stop()
        if self._hiring:
            self._hiring.join()
        log.info("stopping: running chunks have %g s to finish", self._settings.drain_seconds)
        children.stop(self._children, self._settings.drain_seconds)

    def hire(self, queue: str, device: str, processes: int | None = None) -> None:
        processes = processes or (cores() if queue == "cpu" else 1)
        log.info("serving the %s queue on %s with %d processes", queue, device, processes)
        environment = QUIET | (threads_each(1) if queue == "cpu" else {})
        for _ in range(processes):
            self._children.append(
                Child(self._settings, f"{__package__}.worker", [queue, device], environment)
            )

    def hire_later(self, queue: str, devices: Callable[[], list[str]]) -> None:
        """For devices that take seconds to find."""

        def hire() -> None:
            for device in devices():
                self.hire(queue, device)

        self._hiring = threading.Thread(target=hire, daemon=True)
        self._hiring.start()

    def _keep_running(self) -> None:
        for child in self._children:
            status = child.status()
            rest = SECONDS_AFTER_FAILURE if status == children.FAILED else SECONDS_BETWEEN_STARTS
            if status is not None and time.monotonic() - child.started > rest:
                log.warning("replacing the worker %s, which ended with status %d", child.name, status)
                child.start()
