"""Ending a process that an item has hung.

No time limit would suit both a line of text and a day's generation, so progress is judged by the stack:
a process that stands at the same place in every sample for `stall_seconds` is stuck.
"""

import faulthandler
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.documents import read
from ..db.database import Database
from .leases import Leases

SAMPLE_SECONDS = 0.25
# Waiting for a model, a download or the database is no item's fault, and those have their own time-outs.
WAITING = (
    *("filelock", "fsspec.asyn", "http.client", "huggingface_hub", "sqlalchemy", "subprocess"),
    *("importlib", "transformers.modeling_utils", Database.__module__, Leases.__module__),
)
# A parser can also go round in circles, so reading a chunk may take only this many times `stall_seconds`.
READING_STALLS = 5


@contextmanager
def watched(stall_seconds: float) -> Iterator[None]:
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=[threading.get_ident(), stall_seconds, done], daemon=True)
    _wind_up(stall_seconds)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        faulthandler.cancel_dump_traceback_later()


def _wind_up(seconds: float) -> None:
    """This timer is written in C, so it goes off even if the hung call holds the interpreter's lock."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)


def _stack(thread: int) -> list[tuple[str, int]]:
    frames = traceback.walk_stack(sys._current_frames()[thread])
    return [(frame.f_globals.get("__name__", ""), line) for frame, line in frames]


def _watch(thread: int, seconds: float, done: threading.Event) -> None:
    before: list[tuple[str, int]] = []
    reading, then = 0.0, time.monotonic()
    while not done.wait(SAMPLE_SECONDS):
        stack, now = _stack(thread), time.monotonic()
        waiting = any(module.startswith(WAITING) for module, _ in stack)
        if not waiting and any(module == read.__module__ for module, _ in stack):
            reading += now - then
        if waiting or (stack != before and reading < READING_STALLS * seconds):
            _wind_up(seconds)
        before, then = stack, now
