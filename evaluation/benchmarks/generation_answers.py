"""Whether a chat model still answers as it would unmarked: at the same length, and as correctly.

The defaults were tuned on other prompts. Texts are kept in --output, so an interrupted run resumes.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import fmean, median

import click
from tokenizers import Tokenizer

from ...core.generation.settings import DEFAULT_MODEL
from ...core.scores import DEFAULT_ALPHA
from ..findings import seeded_profile
from ..generation.methods import Generating, Unmarked
from ..study import Study
from .common import data_option, rows, texts

CAPITALS = {
    "France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Egypt": "Cairo", "Spain": "Madrid",
    "Canada": "Ottawa", "Kenya": "Nairobi", "Peru": "Lima", "Norway": "Oslo", "Greece": "Athens",
    "Cuba": "Havana", "Poland": "Warsaw", "Austria": "Vienna", "Ireland": "Dublin", "Thailand": "Bangkok",
    "Portugal": "Lisbon", "Hungary": "Budapest", "Sweden": "Stockholm", "Iraq": "Baghdad", "Mali": "Bamako",
}  # fmt: skip


def tasks(data: Path, count: int) -> Iterator[tuple[str, str, str]]:
    """Kinds, prompts, and patterns that a right answer holds."""
    random = Random(0)
    news = " ".join(texts(data, "human/c4_realnewslike.jsonl"))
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


def answers(study: Study, method: Generating, prompts: list[str], limit: int) -> None:
    requests = [
        {"prompt": prompt, "seed": seed, "max_new_tokens": limit} for seed, prompt in enumerate(prompts)
    ]
    written = method.write(study, requests)
    lengths = [value["tokens"] for value in written.made.values]
    tokenizer = Tokenizer.from_str(method.profile.tokenizer or "")
    long = [text for text, length in zip(written.texts, lengths, strict=True) if length >= 200]
    starts = method.detect(study, [tokenizer.decode(tokenizer.encode(text).ids[:200]) for text in long])
    click.echo(
        f"{method.name}: median length {median(lengths)}, mean {fmean(lengths):.0f}, "
        f"{lengths.count(limit)} cut off; "
        f"{sum(method.detect(study, written.texts).flagged(DEFAULT_ALPHA))} of {len(prompts)} detected; "
        f"of the {len(long)} that reach 200 tokens, {sum(starts.flagged(DEFAULT_ALPHA))} in those 200, "
        f"with mean z {fmean(starts.z or [0]):.1f}"
    )


def forced(study: Study, method: Generating, asked: list[tuple[str, str, str]]) -> None:
    requests = [{"prompt": task[1], "seed": seed, "max_new_tokens": 40} for seed, task in enumerate(asked)]
    right = [
        kind
        for (kind, _, pattern), text in zip(asked, method.write(study, requests).texts, strict=True)
        if re.search(pattern, text)
    ]
    click.echo(
        f"{method.name}: {len(right)} of {len(asked)} tasks right: {dict(sorted(Counter(right).items()))}"
    )


@click.command(help=__doc__)
@data_option
@click.option("--output", type=click.Path(path_type=Path), required=True)
@click.option("--model", default=DEFAULT_MODEL)
@click.option("--questions", default=40)
@click.option("--tokens", default=450, help="Where an answer is cut off.")
@click.option("--tasks", "count", default=25, help="Of each kind.")
def main(data: Path, output: Path, model: str, questions: int, tokens: int, count: int) -> None:
    profile = seeded_profile("ssgw", 0, {"model": model})
    prompts = [row["prompt"] for row in rows(data / "human/forum_eli5.jsonl")[:questions]]
    with closing(Study(output)) as study:
        for method in (Unmarked("unmarked", profile), Generating("ssgw", profile)):
            answers(study, method, prompts, tokens)
            forced(study, method, list(tasks(data, count)))


if __name__ == "__main__":
    main()
