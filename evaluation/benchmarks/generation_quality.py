"""Strength and quality of marks: `news` on a base model, `chat` and `forced` on an instruction model.

Each method's texts are kept in --output, so an interrupted run resumes and a new method costs only itself.
A method is `unmarked`, or a scheme and its options: `ssgw`, `ssgw,preset=paper`, `kgw,temperature=0.8`.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from random import Random
from statistics import fmean, median, stdev
from typing import Any

import click
import orjson
import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from ...core.detection.detector import Detector
from ...core.generation.engine import Engine
from ...core.generation.markers import Marker
from ...core.generation.request import Generated, Request
from ...core.models import cached, load_pretrained, prepack
from ...core.profile import Profile
from ...core.profiles import create_profile
from ...core.scores import Verdict
from .common import data_option, rows, texts

Row = dict[str, Any]
JUDGE = "HuggingFaceTB/SmolLM2-360M"
EMBEDDER = "sentence-transformers/all-MiniLM-L12-v2"
CAPITALS = {
    "France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Egypt": "Cairo", "Spain": "Madrid",
    "Canada": "Ottawa", "Kenya": "Nairobi", "Peru": "Lima", "Norway": "Oslo", "Greece": "Athens",
    "Cuba": "Havana", "Poland": "Warsaw", "Austria": "Vienna", "Ireland": "Dublin", "Thailand": "Bangkok",
    "Portugal": "Lisbon", "Hungary": "Budapest", "Sweden": "Stockholm", "Iraq": "Baghdad", "Mali": "Bamako",
}  # fmt: skip


def profile_for(method: str, model: str, key: str) -> tuple[Profile, float]:
    scheme, *options = method.split(",")
    values = {"model": model, **dict(option.split("=") for option in options)}
    preset, temperature = values.pop("preset", None), float(values.pop("temperature", 1))
    profile = create_profile(scheme, scheme.replace("unmarked", "kgw"), preset=preset, values=values)
    return replace(profile, key=sha256(key.encode()).digest()), temperature


def write(method: str, model: str, key: str, prompts: list[tuple[int, str]], **lengths: int) -> list[Row]:
    profile, temperature = profile_for(method, model, key)
    engine = Engine(profile)
    if method.startswith("unmarked"):
        engine.marker = Marker()
    requests = [Request(prompt=p, seed=i, temperature=temperature, **lengths) for i, p in prompts]
    written = []
    for (_, prompt), result in zip(prompts, engine.generate(requests), strict=True):
        if not isinstance(result, Generated):
            raise result
        score = {"z": result.score.z_score, "detected": result.score.verdict is Verdict.WATERMARKED}
        written.append(
            {
                "prompt": prompt,
                "text": result.text,
                "tokens": result.tokens,
                "guided": result.guided_share,
                **score,
            }
        )
    return written


def kept(folder: Path, name: str, items: list[Any], make: Callable[[list[Any]], list[Any]]) -> list[Any]:
    """What `make` gives for each item, saved a batch at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.json"
    made: list[Any] = orjson.loads(path.read_bytes()) if path.exists() else []
    while len(made) < len(items):
        made += make(items[len(made) : len(made) + 32])
        path.write_bytes(orjson.dumps(made))
    return made[: len(items)]


def load(auto_class: Any, name: str) -> tuple[Any, Any]:
    def packed() -> tuple[Any, Any]:
        model, tokenizer = load_pretrained(auto_class, name, dtype=torch.float32)
        return prepack(model), tokenizer

    return cached(("judge", name), "cpu", packed)


@torch.inference_mode()
def perplexities(written: list[Row]) -> list[float]:
    model, tokenizer = load(AutoModelForCausalLM, JUDGE)
    found = []
    for row in written:
        prompt, text = tokenizer([row["prompt"], row["text"]]).input_ids
        logits = model(torch.tensor([prompt + text[:-1]]), logits_to_keep=len(text), use_cache=False).logits[
            0
        ]
        found.append(math.exp(torch.nn.functional.cross_entropy(logits, torch.tensor(text))))
    return found


@torch.inference_mode()
def embeddings(written: list[Row]) -> list[list[float]]:
    model, tokenizer = load(AutoModel, EMBEDDER)
    inputs = (tokenizer(row["text"], truncation=True, return_tensors="pt") for row in written)
    means = torch.stack([model(**each).last_hidden_state[0].mean(0) for each in inputs])
    return torch.nn.functional.normalize(means).tolist()


def repeated(tokens: list[int]) -> float:
    grams = [tuple(tokens[at : at + 4]) for at in range(len(tokens) - 3)]
    return 1 - len(set(grams)) / len(grams) if grams else 0


def spread(values: list[float], digits: int = 1) -> str:
    """The mean and its standard error."""
    return f"{fmean(values):.{digits}f} ± {stdev(values) / math.sqrt(len(values)):.{digits}f}"


def articles(data: Path, tokenizer: Any) -> Iterator[tuple[str, str]]:
    """The first 70 tokens of each long enough article, and the 200 that its author wrote next."""
    for text in texts(data, "human/c4_realnewslike.jsonl"):
        if len(tokens := tokenizer(text[:3000], verbose=False).input_ids) >= 270:
            yield tokenizer.decode(tokens[:70]), tokenizer.decode(tokens[70:270])


def tasks(data: Path, skip: int, count: int) -> Iterator[tuple[str, str, str]]:
    """Kinds, prompts, and patterns that a right answer holds."""
    random = Random(skip)
    news = " ".join(texts(data, "human/c4_realnewslike.jsonl")[skip:])
    sentences = re.findall(r"(?<=\. )[A-Z][a-z ,]{60,100}\.(?= )", news)
    for sentence in sentences[:count]:
        country, capital = random.choice(list(CAPITALS.items()))
        a, b = random.randint(11, 49), random.randint(2, 9)
        yield (
            "copy",
            f"Repeat this sentence exactly, and write nothing else:\n{sentence}",
            re.escape(sentence[:-1]),
        )
        yield (
            "JSON",
            f'Write a JSON object with the keys "city" and "degrees". It is {a} degrees in {capital}.',
            rf'\{{\s*"city": ?"{capital}",\s*"degrees": ?"?{a}"?\s*\}}',
        )
        yield "fact", f"What is the capital of {country}?", capital
        yield "sum", f"What is {a} + {b}?", rf"\b{a + b}\b"


def options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        data_option,
        click.option("--output", type=click.Path(path_type=Path), required=True),
        click.option("--skip", default=0, help="Prompts to pass over. The defaults were tuned from 300 on."),
        click.option("--key", default="measure", help="Text from which the key is derived."),
        click.argument("methods", nargs=-1, required=True),
    ):
        command = option(command)
    return command


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@options
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M")
@click.option("--samples", default=100)
@click.option("--judge/--no-judge", default=True, help="Perplexity, and similarity to the unmarked text.")
def news(
    data: Path, output: Path, skip: int, key: str, methods: list[str], model: str, samples: int, judge: bool
) -> None:
    tokenizer = AutoTokenizer.from_pretrained(model)
    prompts, human = map(list, zip(*list(articles(data, tokenizer))[skip : skip + samples], strict=True))
    folder = output / f"news-{Path(model).name}-{key}-{skip}"
    detector = Detector([profile_for("kgw", model, key)[0]])
    click.echo(f"human: highest z {max(score.z_score for score in detector.check(human)):.1f}")

    def written(method: str) -> list[Row]:
        make = partial(write, method, model, key, min_new_tokens=200, max_new_tokens=200)
        return kept(folder, method, list(enumerate(prompts)), make)

    def embedded(method: str) -> torch.Tensor:
        return torch.tensor(kept(folder, f"{method}.embeddings", written(method), embeddings))

    for method in methods:
        found = written(method)
        z = [row["z"] for row in found]
        repeats = [100 * repeated(tokenizer(row["text"]).input_ids) for row in found]
        line = (
            f"{method}: z {spread(z)}, lowest {min(z):.1f}, "
            f"detected {fmean(row['detected'] for row in found):.0%}, "
            f"guided {fmean(row['guided'] for row in found):.0%}, repeated 4-grams {spread(repeats)}%"
        )
        if judge:
            perplexity = kept(folder, f"{method}.perplexities", found, perplexities)
            similarity = (embedded(method) * embedded("unmarked")).sum(1).tolist()
            line += f", perplexity {spread(perplexity)}, similarity {spread(similarity, 3)}"
        click.echo(line)


@main.command()
@options
@click.option("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
@click.option("--samples", default=40)
@click.option("--tokens", default=350, help="Where an answer is cut off.")
def chat(
    data: Path, output: Path, skip: int, key: str, methods: list[str], model: str, samples: int, tokens: int
) -> None:
    prompts = [row["prompt"] for row in rows(data / "human/forum_eli5.jsonl")[skip : skip + samples]]
    folder = output / f"chat-{Path(model).name}-{key}-{skip}-{tokens}"
    tokenizer, detector = AutoTokenizer.from_pretrained(model), Detector([profile_for("kgw", model, key)[0]])
    for method in methods:
        found = kept(
            folder,
            method,
            list(enumerate(prompts)),
            partial(write, method, model, key, max_new_tokens=tokens),
        )
        starts = [tokenizer(row["text"]).input_ids[:200] for row in found if row["tokens"] >= 200]
        scores = detector.check(str(tokenizer.decode(start)) for start in starts)
        click.echo(
            f"{method}: median length {median(row['tokens'] for row in found)}, "
            f"{sum(row['tokens'] == tokens for row in found)} cut off, "
            f"{sum(row['detected'] for row in found)} of {len(found)} detected; "
            f"of the {len(scores)} that reach 200 tokens, "
            f"{sum(score.verdict is Verdict.WATERMARKED for score in scores)} detected in those 200, "
            f"z {spread([score.z_score for score in scores])}"
        )


@main.command()
@options
@click.option("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
@click.option("--samples", default=25, help="Of each kind.")
def forced(
    data: Path, output: Path, skip: int, key: str, methods: list[str], model: str, samples: int
) -> None:
    kinds, prompts, patterns = map(list, zip(*tasks(data, skip, samples), strict=True))
    folder = output / f"forced-{Path(model).name}-{key}-{skip}"
    for method in methods:
        found = kept(
            folder, method, list(enumerate(prompts)), partial(write, method, model, key, max_new_tokens=40)
        )
        right = [bool(re.search(pattern, row["text"])) for pattern, row in zip(patterns, found, strict=True)]
        each = {kind: sum(ok for k, ok in zip(kinds, right, strict=True) if k == kind) for kind in kinds}
        click.echo(f"{method}: {fmean(right):.0%} right; of {samples} each, {each}")


if __name__ == "__main__":
    main()
