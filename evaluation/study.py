"""One evaluation's folder. Every model's results are kept there, so that a run resumes."""

import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import orjson
from tqdm import tqdm

from ..core.errors import WiremarkError

Item = TypeVar("Item")


class Made(NamedTuple):
    values: list[Any]
    seconds: list[float]
    """Each item's share of its batch's time."""


def digest(value: Any) -> bytes:
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).digest()


class Study:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        path, self._release = folder / "work.sqlite", version("wiremark")
        try:
            self._kept = sqlite3.connect(path, timeout=60)
            self._kept.execute("CREATE TABLE IF NOT EXISTS work (id BLOB PRIMARY KEY, value, seconds)")
        except sqlite3.DatabaseError as error:
            raise WiremarkError(f"cannot keep results in {path} ({error}); give another --output") from None

    def close(self) -> None:
        self._kept.close()

    def each(
        self,
        label: str,
        recipe: Any,
        items: Sequence[Item],
        prepare: Callable[[], Callable[[list[Item]], list[Any]]],
        batch: int = 32,
    ) -> Made:
        """A result for each item, as JSON. `recipe` holds all else that the result depends on.

        `prepare` loads the models and gives the function that does a batch. It is not timed, nor called
        where nothing is left to do.
        """
        ids = [digest([self._release, recipe, item]) for item in items]
        missing = [
            (id, item) for id, item in dict(zip(ids, items, strict=True)).items() if not self._find(id)
        ]
        if missing:
            pause = 0.1 if sys.stderr.isatty() else 10
            with tqdm(desc=label, total=len(missing), unit="", mininterval=pause) as progress:
                make = prepare()
                for at in range(0, len(missing), batch):
                    self._make(dict(missing[at : at + batch]), make)
                    progress.update(len(missing[at : at + batch]))
        found = [row for id in ids for row in self._find(id)]
        return Made([orjson.loads(value) for value, _ in found], [seconds for _, seconds in found])

    def _find(self, id: bytes) -> list[tuple[bytes, float]]:
        return self._kept.execute("SELECT value, seconds FROM work WHERE id = ?", [id]).fetchall()

    def _make(self, items: dict[bytes, Item], make: Callable[[list[Item]], list[Any]]) -> None:
        start = time.perf_counter()
        values = make(list(items.values()))
        seconds = (time.perf_counter() - start) / len(items)
        rows = [(id, orjson.dumps(value), seconds) for id, value in zip(items, values, strict=True)]
        with self._kept:
            self._kept.executemany("INSERT OR REPLACE INTO work VALUES (?, ?, ?)", rows)
