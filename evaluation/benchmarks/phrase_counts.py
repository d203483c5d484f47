"""Counts the two-word phrases that new keys are screened against, and names the text left for measuring."""

import gzip
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import click

from ...core.canonical import canonical
from .common import data_option, texts

PROSE = {
    "news": "human/c4_realnewslike.jsonl",
    "web": "human/c4_web_short.jsonl",
    "fiction": "human/books_fiction.jsonl",
    "forum": "human/forum_eli5.jsonl",
    "gpt4": "llm/gpt4.jsonl",
    "chatgpt": "llm/hc3_*.jsonl",
}
OTHER = {
    "licences": "human/licences.jsonl",
    "code": "human/code_humaneval.jsonl",
    "german": "human/de_news_wmt16.jsonl",
    "french": "human/fr_web_mc4.jsonl",
    "chinese": "human/zh_web_mc4.jsonl",
}
COUNTED = PROSE | OTHER
"""The first half of each of these files is counted."""
UNCOUNTED = {"essays": "human/essays_classic.jsonl", "o3mini": "llm/o3mini.jsonl"}

_PIECE = re.compile(r" ?(?:[一-鿿]|[^\W一-鿿]+(?:'[a-zé]+)?|[^\w ]+)")
_PASSAGE = 160  # words and punctuation marks


def half(data: Path, pattern: str, which: int) -> list[str]:
    files = [texts(path.parent, path.name) for path in sorted(data.glob(pattern))]
    return [text for rows in files for text in (rows[: len(rows) // 2], rows[len(rows) // 2 :])[which]]


def held_out(data: Path) -> dict[str, list[str]]:
    halves = {genre: half(data, pattern, 1) for genre, pattern in COUNTED.items()}
    return halves | {genre: texts(data, pattern) for genre, pattern in UNCOUNTED.items()}


def count(documents: list[str]) -> tuple[Counter[tuple[str, str]], set[tuple[str, str]]]:
    """In how many passages each phrase stands, and the phrases that stand in several documents."""
    passages: Counter[tuple[str, str]] = Counter()
    spread: Counter[tuple[str, str]] = Counter()
    for text in documents:
        pairs = [(first.lstrip(), second) for first, second in pairwise(_PIECE.findall(canonical(text).text))]
        spread.update(set(pairs))
        for at in range(0, len(pairs), _PASSAGE):
            passages.update(set(pairs[at : at + _PASSAGE]))
    return passages, {pair for pair, number in spread.items() if number >= 3}


@click.command(help=__doc__)
@data_option
@click.option("--output", type=click.Path(path_type=Path), required=True, help="core/data/phrases.tsv.gz")
def main(data: Path, output: Path) -> None:
    genres = [count(half(data, pattern, 0)) for pattern in COUNTED.values()]
    lines = ["\t".join(["first", "second", *(f"prose:{genre}" for genre in PROSE), *OTHER])]
    lines.append("\t".join(["", "", *(str(counts.total() // _PASSAGE) for counts, _ in genres)]))
    for pair in sorted(set().union(*(common for _, common in genres))):
        lines.append("\t".join([*pair, *(str(counts[pair]) for counts, _ in genres)]))
    output.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))
    click.echo(f"{len(lines) - 2} phrases")


if __name__ == "__main__":
    main()
