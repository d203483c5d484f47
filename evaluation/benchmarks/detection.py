"""Whether real marks are found in copies, and as passages of long human documents."""

import random
import re
import textwrap
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import orjson
from tokenizers import Tokenizer

from ...core.detection.detector import Detector
from ...core.detection.groups import group_flags
from ...core.errors import WiremarkError
from ...core.generation.engine import Engine
from ...core.generation.request import Request
from ...core.posthoc.embedding import embed
from ...core.posthoc.request import EmbedOptions
from ...core.profile import Profile
from ...core.profiles import create_profile
from ...core.scores import Score, Verdict
from .common import data_option, texts
from .phrase_counts import held_out

COPIES: dict[str, Callable[[str], str]] = {
    "CRLF line ends": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "NFD": lambda text: unicodedata.normalize("NFD", text),
    "NFKC": lambda text: unicodedata.normalize("NFKC", text),
    "wrapped at 60": lambda text: textwrap.fill(text, 60),
    "doubled spaces": lambda text: text.replace(" ", "  "),
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "curly quotes": lambda text: re.sub(r'"(?=\w)', "“", text).replace('"', "”").replace("'", "’"),
    "ligatures": lambda text: text.replace("ffi", "ﬃ").replace("fi", "ﬁ").replace("fl", "ﬂ"),
    "zero-width characters": "\u200b".join,
    "look-alikes": lambda text: text.translate(str.maketrans("aceiopxyABCEHOPT", "асеіорхуАВСЕНОРТ")),
}


def marked_texts(data: Path, count: int, cache: Path | None) -> tuple[Profile, list[str]]:
    """Continuations of news articles, 150 tokens each."""
    profile = create_profile("benchmark", "ssgw", values={"model": "HuggingFaceTB/SmolLM2-135M"})
    if cache and cache.exists():
        stored = orjson.loads(cache.read_bytes())
        return replace(profile, key=bytes.fromhex(stored["key"])), stored["texts"]
    prompts = [" ".join(text.split()[:40]) for text in texts(data, "human/c4_realnewslike.jsonl")[-count:]]
    requests = [Request(prompt=each, min_new_tokens=150, max_new_tokens=150) for each in prompts]
    written = [
        each.text for each in Engine(profile).generate(requests) if not isinstance(each, WiremarkError)
    ]
    if cache:
        cache.write_bytes(orjson.dumps({"key": profile.key.hex(), "texts": written}))
    return profile, written


def scores(detector: Detector, documents: list[str]) -> list[Score]:
    return [each.scores[0] for each in detector.detect(documents)]


def copies(detector: Detector, marked: list[str]) -> None:
    originals = scores(detector, marked)
    z = np.array([each.z_score for each in originals])
    click.echo(f"{len(marked)} texts: mean z {z.mean():.1f}, lowest {z.min():.1f}")
    for name, copy in COPIES.items():
        pairs = list(zip(originals, scores(detector, list(map(copy, marked))), strict=True))
        kept = sum(old.verdict == new.verdict for old, new in pairs)
        same = sum((old.z_score, old.log_p) == (new.z_score, new.log_p) for old, new in pairs)
        least = min(new.z_score / old.z_score for old, new in pairs)
        click.echo(f"  {name:22} same verdict {kept}, same score {same}, least share of z {least:.1%}")


def passages(detector: Detector, tokenizer: Tokenizer, marked: list[str], prose: list[str]) -> None:
    """Each marked text is put into ten documents, at a random word."""
    chance = random.Random(0)
    found, overlaps = [], []
    for passage in marked * 10:
        first = chance.randrange(len(prose))
        host = "\n\n".join((prose[first:] + prose[:first])[:100])[:40_000]
        host = host[: tokenizer.encode(host).offsets[4999][1]]
        start = chance.choice([space.end() for space in re.finditer(" ", host)])
        (score,) = scores(detector, [f"{host[:start]}{passage} {host[start:]}"])
        truth = set(range(start, start + len(passage)))
        spans = {at for span in score.spans for at in range(span.start, span.end)}
        found.append(score.verdict is Verdict.WATERMARKED)
        overlaps.append(len(truth & spans) / len(truth | spans))
    words = np.mean([len(text.split()) for text in marked])
    click.echo(
        f"{detector.profiles[0].scheme} passages of {words:.0f} words: "
        f"{np.mean(found):.1%} of {len(found)} flagged, median overlap {np.median(overlaps):.3f}, "
        f"tenth percentile {np.quantile(overlaps, 0.1):.3f}"
    )


def groups(detector: Detector, marked: list[str], prose: list[str]) -> None:
    cases = {
        "human texts with one of 3 marked footers": [f"{prose[at]}\n{marked[at % 3]}" for at in range(300)],
        "marked texts with one human footer": [f"{text}\n{prose[0][:600]}" for text in marked],
        "marked texts with one marked footer": [f"{text}\n{marked[0]}" for text in marked[1:]],
    }
    for name, documents in cases.items():
        sketches = [score.sketch for score in scores(detector, documents) if score.sketch]
        click.echo(f"{name}: {len(sketches)} flags in {len(set(group_flags(sketches)))} groups")


@click.command(help=__doc__)
@data_option
@click.option("--texts", "count", default=32, show_default=True, help="How many marked texts to write.")
@click.option("--cache", type=click.Path(path_type=Path), help="Keeps the texts and their throwaway key.")
def main(data: Path, count: int, cache: Path | None) -> None:
    profile, marked = marked_texts(data, count, cache)
    detector = Detector([profile])
    genres = held_out(data)
    prose = [text for genre in ("news", "web", "fiction", "forum", "essays") for text in genres[genre]]
    copies(detector, marked)
    groups(detector, marked, prose)
    tokenizer = Tokenizer.from_str(profile.tokenizer or "")
    passages(detector, tokenizer, marked, prose)
    profile = create_profile("benchmark", "synonym")
    edited = [
        each.text
        for each in embed(profile, genres["gpt4"][:count], EmbedOptions())
        if not isinstance(each, WiremarkError)
    ]
    for number in (1, 2, 3):
        joined = ["\n\n".join(edited[at : at + number]) for at in range(0, len(edited) - number + 1, number)]
        passages(Detector([profile]), tokenizer, joined, prose)


if __name__ == "__main__":
    main()
