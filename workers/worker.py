"""Starting a Celery worker."""

import logging
import os
import subprocess
import sys

from celery import signals

from ..core.errors import WiremarkError
from ..service.runner import cores, threads_each
from ..service.store import Store
from .broker import LANES
from .loops import Presence, process_name

log = logging.getLogger(__name__)


def cuda_devices() -> list[str]:
    """Asked in another process, so that this one stays free of torch."""
    probe = [sys.executable, "-P", "-c", "import torch; print(torch.cuda.device_count())"]
    count = subprocess.run(probe, capture_output=True, text=True, check=True).stdout.split()[-1]
    return [f"cuda:{index}" for index in range(int(count))]


def checked_device(device: str | None) -> str:
    if device == "cpu":
        return device
    cards = cuda_devices()
    if not cards:
        raise WiremarkError("this machine has no CUDA device; to generate on its CPU, add --device cpu")
    if device not in (None, "cuda", *cards):
        raise WiremarkError(f"there is no device {device!r}; the devices are cpu, {', '.join(cards)}")
    return device if device in cards else cards[0]


def run_worker(store: Store, queue: str, device: str | None, concurrency: int | None) -> None:
    """Until SIGTERM or Ctrl-C, after which the running chunks finish."""
    if queue == "cpu" and device not in (None, "cpu"):
        raise WiremarkError("--device is for the gpu queue; the cpu queue always runs on the CPU")
    device = checked_device(device) if queue == "gpu" else "cpu"
    slots = concurrency or (1 if queue == "gpu" else cores())
    store.vault  # noqa: B018  A wrong master secret stops the worker here, before it fails any job.
    name = process_name(queue)
    os.environ.update(WIREMARK_WORKER_NAME=name, WIREMARK_WORKER_QUEUE=queue, WIREMARK_WORKER_DEVICE=device)
    if queue == "cpu":
        os.environ.update(threads_each(1) | dict(os.environ))

    from .tasks import app

    presence = Presence(store, name, queue, slots)
    signals.worker_ready.connect(lambda **_: presence.start(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: presence.stop(), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)
    log.info("worker %s serves the %s queue on %s with %d processes", name, queue, device, slots)
    worker = app.Worker(
        hostname=name,
        queues=[f"{queue}.{lane}" for lane in LANES],
        concurrency=slots,
        include=[f"{__package__}.tasks"],
        pool_cls="prefork",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
