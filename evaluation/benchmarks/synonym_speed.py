"""The `synonym` scheme's speed and memory, beside bare `nlp.pipe`. Each worker has one thread."""

import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from threading import Barrier
from typing import NamedTuple

import click

from ...core.detection.detector import Detector
from ...core.posthoc.embedding import embed
from ...core.posthoc.lexicon import VERSION
from ...core.posthoc.lexicon_reader import load_reader
from ...core.posthoc.pipeline import load_pipeline
from ...core.posthoc.request import EmbedOptions
from ...core.profile import Profile
from ...core.profiles import create_profile
from .common import data_option, texts, timed


def count_words(answers: list[str]) -> int:
    return sum(len(text.split()) for text in answers)


class Run(NamedTuple):
    speed: float
    cpu_speed: float
    """Words a second of CPU time, which other programs on the machine hardly disturb."""
    gigabytes: float


def embedding(profile: Profile, answers: list[str], ready: Barrier | None) -> Run:
    embed(profile, answers[:1], EmbedOptions())
    if ready:
        ready.wait()
    start, words = time.process_time(), count_words(answers)
    _, seconds = timed(partial(embed, profile, answers, EmbedOptions()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return Run(words / seconds, words / (time.process_time() - start), peak)


def parsing(answers: list[str]) -> float:
    nlp = load_pipeline()
    nlp(answers[0])
    return count_words(answers) / timed(lambda: list(nlp.pipe(answers)))[1]


@click.command(help=__doc__)
@data_option
def main(data: Path) -> None:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    print(f"the lexicon loads in {1000 * timed(partial(load_reader, VERSION))[1]:.0f} ms")
    profile, corpus = create_profile("benchmark", "synonym"), texts(data, "llm/hc3_*.jsonl")
    answers, corpus = corpus[1::8], corpus * 20
    seconds = timed(partial(Detector([profile]).detect, corpus))[1]
    detection, megabytes = count_words(corpus) / seconds, sum(map(len, corpus)) / 1e6

    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        ready = manager.Barrier(2)
        both = list(pool.map(embedding, [profile] * 2, [answers] * 2, [ready] * 2))
        alone = pool.submit(embedding, profile, answers, None).result()
        bare = pool.submit(parsing, answers).result()
    rate, memory = megabytes / seconds, max(run.gigabytes for run in both)
    print(f"nlp.pipe: {bare:,.0f} words/s")
    print(f"detection: {detection:,.0f} words/s, {rate:.1f} MB/s, {detection / bare:.0f}× nlp.pipe")
    print(
        f"embedding: {alone.speed:,.0f} words/s, 1/{bare / alone.speed:.1f} of nlp.pipe, in {memory:.2f} GB"
    )
    print(f"two workers: {2 * min(run.speed for run in both) / alone.speed:.2f}× one")
    print(f"  by CPU time: {2 * min(run.cpu_speed for run in both) / alone.cpu_speed:.2f}× one")


if __name__ == "__main__":
    main()
