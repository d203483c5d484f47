"""How often each of many new keys flags unmarked text that calibration never saw."""

import math
import random
import secrets
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from ...core.calibration import common_phrases, with_new_key
from ...core.canonical import canonical
from ...core.detection.detector import Detector
from ...core.profile import Profile
from ...core.profiles import create_profile
from ...core.scores import DEFAULT_ALPHA
from ...core.tokens import TokenReader, fetch_tokenizer
from .common import data_option
from .phrase_counts import OTHER, held_out

LENGTHS = (50, 200, 1000)
LEVELS = (0.01, 0.001)
Cells = dict[tuple[str, int], NDArray[np.float32]]
"""ln p for each genre and length: [passages, keys]."""


def cut(reader: TokenReader, documents: list[str], length: int) -> list[str]:
    """Consecutive passages of `length` tokens. Short documents run on into the next."""
    text = canonical(" ".join(documents)).text
    return [text[start:end] for start, end in pairwise(reader.locate(text)[::length, 0].tolist())]


def log_ps(detector: Detector, passages: list[str]) -> NDArray[np.float32]:
    parts = (detector.detect(passages[at : at + 1000]) for at in range(0, len(passages), 1000))
    return np.concatenate([np.array([[s.log_p for s in row.scores] for row in part], "f") for part in parts])


def failing_keys(cells: Sequence[NDArray[np.float32]]) -> int:
    """Keys that flag significantly too much in some cell at some level: Holm's correction, at 5% in all."""
    tails = np.array(
        [binom.sf((cell <= math.log(a)).sum(0) - 1, len(cell), a) for cell in cells for a in LEVELS]
    )
    order = np.argsort(tails, axis=None)
    rejected = np.cumprod(tails.flat[order] <= 0.05 / np.arange(tails.size, 0, -1), dtype=bool)
    return len(set(order[rejected] % tails.shape[1]))


def rates(cell: NDArray[np.float32]) -> str:
    shares = [(cell <= math.log(level)).mean(0) for level in LEVELS]
    return " ".join(f"{np.median(share):6.2%} {share.max():7.2%}" for share in shares)


def report(name: str, cells: Cells) -> None:
    prose = {(genre, length): cell for (genre, length), cell in cells.items() if genre not in OTHER}
    pooled = {
        n: np.concatenate([cell for (_, length), cell in prose.items() if length == n]) for n in LENGTHS
    }
    click.echo(f"{name}: tokens, passages, then the median and worst key at {LEVELS[0]} and at {LEVELS[1]}")
    rows = {("prose", n): cell for n, cell in pooled.items()} | {
        k: v for k, v in cells.items() if k[0] in OTHER
    }
    for (genre, length), cell in rows.items():
        click.echo(f"  {genre:9}{length:5}{len(cell):7} {rates(cell)}")
    tested = [cell for cell in (*pooled.values(), *prose.values()) if len(cell) >= 300]
    others = [cell for (genre, _), cell in cells.items() if genre in OTHER]
    click.echo(f"  keys failing: {failing_keys(tested)} in {len(tested)} cells of prose")
    if others:
        click.echo(f"  keys failing: {failing_keys(others)} on the rest")


def templated(scheme: str, plain: list[Profile], genres: dict[str, list[str]], reader: TokenReader) -> None:
    """Letters of 50 tokens of their own, each with one of five 200-token templates."""
    templates, bodies = cut(reader, genres["o3mini"], 200)[::50][:5], cut(reader, genres["news"], 50)[:900]
    letters = [f"{body} {templates[at % 5]}" for at, body in enumerate(bodies)]
    first = create_profile("letters", scheme, calibrate_on=letters[:300])
    common = common_phrases(first)
    calibrated = [with_new_key(first, common) for _ in plain]
    scores = log_ps(Detector(plain + calibrated), letters[300:])
    for name, cell in zip(("default keys", "--calibrate-on"), np.hsplit(scores, 2), strict=True):
        click.echo(f"templated, {name}: {rates(cell)}, keys failing: {failing_keys([cell])}")


@click.command(help=__doc__)
@data_option
@click.option("--scheme", default="ssgw", show_default=True)
@click.option("--keys", default=50, show_default=True)
@click.option("--pooled", default=0, help="Add keys until there are this many tests of the default alpha.")
@click.option(
    "--words",
    default=0,
    help="Read at most about this many words of prose at each length, and no other text.",
)
def main(data: Path, scheme: str, keys: int, pooled: int, words: int) -> None:
    reader = TokenReader(fetch_tokenizer("HuggingFaceTB/SmolLM2-135M"))
    genres = held_out(data)
    passages = {(genre, n): cut(reader, documents, n) for genre, documents in genres.items() for n in LENGTHS}
    if words:
        share = min(
            1, words / sum(len(text.split()) for genre in genres.keys() - OTHER for text in genres[genre])
        )
        sample = random.Random(0).sample
        passages = {k: sample(v, math.ceil(share * len(v))) for k, v in passages.items() if k[0] not in OTHER}
    first = create_profile("new", scheme)
    common = common_phrases(first)
    tests = sum(len(texts) for (genre, _), texts in passages.items() if genre not in OTHER)
    calibrated = [with_new_key(first, common) for _ in range(max(keys, math.ceil(pooled / tests)))]
    detector = Detector([replace(first, key=secrets.token_bytes(32)) for _ in range(keys)] + calibrated)
    cells = {cell: log_ps(detector, texts) for cell, texts in passages.items()}

    report("uncalibrated", {name: cell[:, :keys] for name, cell in cells.items()})
    report("calibrated", {name: cell[:, keys : 2 * keys] for name, cell in cells.items()})
    flags = [
        cell[:, keys:] <= math.log(DEFAULT_ALPHA) for (genre, _), cell in cells.items() if genre not in OTHER
    ]
    flagged, tests = sum(int(each.sum()) for each in flags), sum(each.size for each in flags)
    click.echo(f"pooled: {flagged} flags in {tests:,} tests, {len(calibrated)} keys")
    templated(scheme, calibrated[:keys], genres, reader)


if __name__ == "__main__":
    main()
