"""The detector beside the bare tokenizer and transformers' WatermarkDetector, from empty caches."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click
from tokenizers import Tokenizer

from ...core.detection.detector import Detector
from ...core.profile import Profile
from ...core.profiles import create_profile
from .common import data_option, texts

MODEL = "HuggingFaceTB/SmolLM2-135M"
Clock = Callable[[], float]
T = TypeVar("T")


def timed(clock: Clock, work: Callable[[], T]) -> tuple[T, float]:
    start = clock()
    return work(), clock() - start


def beside_tokenizer(clock: Clock, name: str, profile: Profile, documents: list[str]) -> float:
    """Reports the better of two runs, and returns the detector's tokens per second."""
    bare, ours = [], []
    for _ in range(2):
        tokenizer, detector = Tokenizer.from_str(profile.tokenizer or ""), Detector([profile])
        encodings, seconds = timed(clock, partial(tokenizer.encode_batch_fast, documents))
        bare.append(seconds)
        ours.append(timed(clock, partial(detector.detect, documents))[1])
    again = timed(clock, partial(detector.detect, documents))[1]
    tokens = sum(map(len, encodings))
    click.echo(
        f"{name:14}{tokens:10,} tokens: tokenizer {tokens / min(bare):10,.0f}/s, detector "
        f"{tokens / min(ours):10,.0f}/s ({min(bare) / min(ours):.0%}), again {tokens / again:10,.0f}/s"
    )
    return tokens / min(ours)


def document(texts: list[str], size: int) -> str:
    """The texts end to end, repeated where they have too few bytes."""
    joined = "\n\n".join(texts).encode()
    return (joined * (size // len(joined) + 1))[:size].decode(errors="ignore")


def one_document(clock: Clock, profile: Profile, text: str) -> tuple[float, int]:
    """Seconds, and the process's peak memory in MB."""
    _, seconds = timed(clock, partial(Detector([profile]).detect, [text]))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )


def transformers_rate(clock: Clock, profile: Profile, documents: list[str]) -> float:
    import torch
    from transformers import AutoConfig, WatermarkDetector, WatermarkingConfig

    encodings = Tokenizer.from_str(profile.tokenizer or "").encode_batch_fast(documents)
    ids = torch.tensor([each.ids[:200] for each in encodings if len(each) >= 200])
    detector = WatermarkDetector(AutoConfig.from_pretrained(MODEL), "cpu", WatermarkingConfig())
    return ids.numel() / timed(clock, partial(detector, ids))[1]  # type: ignore[arg-type]


@click.command(help=__doc__)
@data_option
@click.option("--processor-time", is_flag=True, help="Count processor time, for a machine with other work.")
def main(data: Path, processor_time: bool) -> None:
    clock = time.process_time if processor_time else time.perf_counter
    profile = create_profile("benchmark", "ssgw", values={"model": MODEL})
    everything = texts(data, "*/*.jsonl")
    news = texts(data, "human/c4_realnewslike.jsonl")
    # First, because a child's peak memory starts at its parent's.
    for megabytes in (1, 10, 64):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, peak = pool.apply(
                one_document, (clock, profile, document(everything, megabytes * 10**6))
            )
        click.echo(f"one document of {megabytes} MB: {seconds:.2f} s, {peak} MB")
    rate = beside_tokenizer(clock, "all files", profile, everything)
    beside_tokenizer(clock, "news", profile, news)
    beside_tokenizer(
        clock, "200 characters", profile, [t[at : at + 200] for t in news for at in range(0, len(t), 200)]
    )
    beside_tokenizer(clock, "German", profile, texts(data, "human/de_*.jsonl"))
    beside_tokenizer(clock, "Chinese", profile, texts(data, "human/zh_*.jsonl"))
    theirs = transformers_rate(clock, profile, news[:40])
    click.echo(
        f"WatermarkDetector, given token ids: {theirs:,.0f} tokens/s; ours is {rate / theirs:,.0f} times that"
    )


if __name__ == "__main__":
    main()
