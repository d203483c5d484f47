"""Tokens a second, beside transformers' `generate()` on the same model, prompts and lengths.

A workload is `short` or `long` (one prompt at a time, of 10 or 70 tokens), `equal` (a batch of 70-token
prompts) or `mixed` (a batch with prompts of 10 to 150 tokens and answers of 20 to 200).
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import click
import psutil
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, WatermarkingConfig

from ...core.generation.engine import Engine
from ...core.generation.request import Request
from ...core.models import pick_device
from ..findings import seeded_profile
from .common import data_option, texts, timed

Batch = list[tuple[str, int]]
"""Prompts, and how many tokens to write for each."""

SHAPES = {"tiny": (256, 688, 4, 4), "1b": (2048, 5632, 22, 32), "7b": (4096, 11008, 32, 32)}
METHODS = ("generate", "generate+kgw", "ssgw", "ssgw,precision=int8")


def random_model(shape: str, vocabulary: int, device: str, dtype: torch.dtype) -> Any:
    names = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    sizes: dict[str, Any] = dict(zip(names, SHAPES[shape], strict=True))
    with torch.device(device):
        return AutoModelForCausalLM.from_config(
            LlamaConfig(vocab_size=vocabulary, **sizes), dtype=dtype
        ).eval()


def batches(workload: str, articles: list[str], tokenizer: Any, singles: int, size: int) -> list[Batch]:
    def prompt(index: int, length: int) -> str:
        return str(tokenizer.decode(tokenizer(articles[index][:2000]).input_ids[:length]))

    if workload in ("short", "long"):
        return [[(prompt(index, 10 if workload == "short" else 70), 200)] for index in range(singles)]
    if workload == "equal":
        return [[(prompt(index, 70), 200) for index in range(size)]]
    random = Random(0)
    return [[(prompt(index, random.randint(10, 150)), random.randint(20, 200)) for index in range(size)]]


def theirs(model: Any, tokenizer: Any, marked: bool, batch: Batch) -> None:
    inputs = tokenizer([prompt for prompt, _ in batch], padding=True, return_tensors="pt").to(model.device)
    longest = max(length for _, length in batch)
    output = model.generate(
        **inputs,
        do_sample=True,
        top_k=50,
        min_new_tokens=longest,
        max_new_tokens=longest,
        pad_token_id=tokenizer.pad_token_id,
        watermarking_config=WatermarkingConfig(greenlist_ratio=0.25, bias=2.0) if marked else None,
    )
    tokenizer.batch_decode(output)


def ours(engine: Engine, batch: Batch) -> None:
    requests = [
        Request(prompt=p, seed=i, min_new_tokens=n, max_new_tokens=n) for i, (p, n) in enumerate(batch)
    ]
    for outcome in engine.generate(requests):
        if isinstance(outcome, Exception):
            raise outcome


def others_cpu() -> float:
    """Seconds of CPU that other processes have had. A timing beside them says little."""
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system) - time.process_time()


@click.command(help=__doc__)
@data_option
@click.option("--model", "name", default="HuggingFaceTB/SmolLM2-135M", help="A base model.")
@click.option(
    "--shape", type=click.Choice(list(SHAPES)), help="Random weights of this size, with its tokenizer."
)
@click.option("--device", default="auto")
@click.option("--method", "methods", multiple=True, help=f"The first is the baseline. Default: {METHODS}.")
@click.option("--prompts", default=5, help="For the workloads of one prompt at a time.")
@click.option("--batch", default=32)
@click.argument("workloads", nargs=-1, required=True, type=click.Choice(["short", "long", "equal", "mixed"]))
def main(
    data: Path,
    name: str,
    shape: str | None,
    device: str,
    methods: tuple[str, ...],
    prompts: int,
    batch: int,
    workloads: tuple[str, ...],
) -> None:
    device = pick_device(device)
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    if shape:
        model = random_model(shape, len(tokenizer), device, dtype)
    else:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, device_map=device)

    engines: dict[str, Engine] = {}
    runs: dict[str, Callable[[Batch], None]] = {}
    for method in methods or METHODS[: None if device == "cpu" else -1]:
        if method.startswith("generate"):
            runs[method] = partial(theirs, model, tokenizer, method.endswith("kgw"))
        else:
            scheme, *options = method.split(",")
            profile = seeded_profile(scheme, 0, {"model": name, **dict(each.split("=") for each in options)})
            engines[method] = Engine.from_model(profile, model, tokenizer)
            engines[method].max_batch = batch
            runs[method] = partial(ours, engines[method])

    for workload in workloads:
        work = batches(workload, texts(data, "human/c4_realnewslike.jsonl"), tokenizer, prompts, batch)
        lengths = [length for each in work for _, length in each]
        baseline = None
        for method, run in runs.items():
            # A GPU warms up on every shape, as a worker soon has.
            run([("Warm up", 3)] if device == "cpu" else work[0])
            counts = engines[method].counts if method in engines else None
            if counts:
                counts.clear()
            before = others_cpu()
            seconds = sum(timed(partial(run, each))[1] for each in work)
            baseline = baseline or seconds
            line = f"{workload}, {method}: {sum(lengths) / seconds:.1f} tokens/s, {baseline / seconds:.2f}×"
            for event, count in (counts or {}).items():
                line += f", {count / len(lengths):.1f} {event} a text"
            click.echo(f"{line} (other processes took {max(others_cpu() - before, 0) / seconds:.2f} cores)")


if __name__ == "__main__":
    main()
