"""What the fault suite plants in worker processes through `sitecustomize`. The product has no such hooks."""

import ctypes
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

CRASH, HANG, SPIN = "CRASH-THE-WORKER", "HANG-THE-WORKER", "SPIN-THE-WORKER"
WORKERS = {"wiremark.workers.worker", "wiremark.service.runner"}


def plant(folder: Path, pause: float = 0) -> dict[str, str]:
    """The environment that sets the traps. Each chunk takes `pause` longer, so that faults catch it."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(
        f"import {__name__} as traps\ntraps.arm({str(folder)!r}, {pause})\n"
    )
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def _swallow(text: str) -> None:
    if text.startswith(CRASH):
        ctypes.string_at(0)
    while text.startswith(HANG):
        ctypes.PyDLL(None).pause()  # In native code, holding the interpreter's lock.
    while text.startswith(SPIN):
        time.sleep(0.2)
        time.sleep(0.2)


def arm(folder: str, pause: float) -> None:
    if not WORKERS & set(sys.orig_argv):
        return
    from ...core.documents import reading
    from ...db import database, results
    from ...service.work import Work

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    read_items, read_file = Work.read, reading._read_file

    def poisoned_items(work: Work) -> Any:
        items = read_items(work)
        time.sleep(pause)
        for item in items:
            _swallow(item.document.text)
        return items

    def poisoned_file(part: Any, data: bytes, *rest: Any) -> Any:
        _swallow(data[:100].decode(errors="replace"))
        return read_file(part, data, *rest)

    class Interrupted(list[Any]):
        """A file named after a signal has one worker send itself that, with half its rows written."""

        def __iter__(self) -> Iterator[Any]:
            yield from self[: len(self) // 2]
            for name in ("SIGSTOP", "SIGKILL"):
                with suppress(FileNotFoundError):
                    Path(folder, name).unlink()
                    os.kill(os.getpid(), getattr(signal, name))
            yield from self[len(self) // 2 :]

    def insert(connection: Any, table: Any, columns: Any, rows: Any) -> None:
        database.bulk_insert(connection, table, columns, Interrupted(rows))

    Work.read = poisoned_items  # type: ignore[assignment,method-assign]
    reading._read_file = poisoned_file  # type: ignore[assignment]
    results.bulk_insert = insert  # type: ignore[attr-defined]
