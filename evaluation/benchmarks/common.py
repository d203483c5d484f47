"""What every benchmark needs."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import orjson

T = TypeVar("T")

data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="Folder with human/*.jsonl and llm/*.jsonl.",
)


def rows(path: Path) -> list[dict[str, Any]]:
    return [orjson.loads(line) for line in path.read_bytes().splitlines()]


def texts(data: Path, pattern: str) -> list[str]:
    return [row["text"] for path in sorted(data.glob(pattern)) for row in rows(path)]


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start
