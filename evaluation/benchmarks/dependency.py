"""The `dependency` scheme on the four HC3 sets: how often it is detected, how much it edits, and how fast."""

import math
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click
import numpy as np

from ...core.detection.detector import Detector
from ...core.posthoc.embedding import embed
from ...core.posthoc.request import Embedded, EmbedOptions
from ...core.profiles import create_profile
from ...core.scores import DEFAULT_ALPHA
from .common import data_option, texts, timed

SETS = ("wiki_csai", "open_qa", "medicine", "reddit_eli5")


@click.command()
@data_option
@click.option("--samples", default=25, show_default=True, help="Answers to mark from each set.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="A setting of the profile.")
def main(data: Path, samples: int, changes: tuple[str, ...]) -> None:
    profile = create_profile("benchmark", "dependency", values=dict(c.split("=", 1) for c in changes))
    # As in the paper, the 1% point is read off unmarked answers. The columns for p need no such sample.
    unmarked = texts(data, "llm/hc3_*.jsonl")
    scores = Detector([profile]).check(unmarked)
    threshold = np.quantile([score.z_score for score in scores], 0.99, method="higher")
    print(f"1% of {len(unmarked)} unmarked answers have z > {threshold:.2f}")
    embed(profile, unmarked[-1:], EmbedOptions())  # loads the models

    print("| Set | At 1% false positives | p ≤ 0.01 | `watermarked` | Edits % | Words/s | Words/CPU s |")
    everything: list[Embedded] = []
    total = np.zeros(2)
    for name in SETS:
        answers = texts(data, f"llm/hc3_{name}.jsonl")[:samples]
        start = time.process_time()
        results, wall = timed(partial(embed, profile, answers, EmbedOptions()))
        seconds = np.array([wall, time.process_time() - start])
        marked = [result for result in results if isinstance(result, Embedded)]
        report(name, marked, float(threshold), seconds)
        everything, total = everything + marked, total + seconds
    report("all", everything, float(threshold), total)


def report(name: str, results: list[Embedded], threshold: float, seconds: Iterable[float]) -> None:
    shares = [np.mean([result.score.z_score > threshold for result in results])]
    shares += [
        np.mean([result.score.log_p <= math.log(p) for result in results]) for p in (0.01, DEFAULT_ALPHA)
    ]
    words = sum(len(result.text.split()) for result in results)
    edits = sum(len(result.edits) for result in results)
    cells = [
        name,
        *(f"{share:.0%}" for share in shares),
        f"{100 * edits / words:.1f}",
        *(f"{words / each:.0f}" for each in seconds),
    ]
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
