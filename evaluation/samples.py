"""The texts that a user gives an evaluation."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import spacy

from ..core.documents import Document, ReadOptions, plan, read, walk
from ..core.errors import WiremarkError
from ..core.scores import Verdict

LONGEST = 20_000
"""Characters. The rest of a text is not used."""


def documents(path: str, options: ReadOptions) -> Iterator[Document]:
    """In input order, and only as far as they are asked for."""
    options = options.model_copy(update={"keep_fields": True, "text_column": options.text_column or "text"})
    for file in walk(path, options):
        for part in plan(file, options, carry=False):
            for item in read(part, options):
                if isinstance(item, Document):
                    item.text = item.text[:LONGEST]
                    yield item
                elif item.verdict is Verdict.ERROR:
                    line = f", line {item.line}" if item.line else ""
                    raise WiremarkError(f"{item.source}{line}: {item.reason}")


def names(paths: list[str]) -> list[str]:
    stems = [Path(path).name.partition(".")[0] or path for path in paths]
    return stems if len(set(stems)) == len(stems) else paths


def enough(path: str, found: int, samples: int, kind: str) -> None:
    if found < samples:
        raise WiremarkError(
            f"{path} has {found} {kind}, and {samples} are needed; give more texts, or lower --samples"
        )


@cache
def _sentencizer() -> Any:
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    return nlp


def sentences(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends, without white space. None runs across lines."""
    spans, offset = [], 0
    for line in text.splitlines(keepends=True):
        for sentence in _sentencizer()(line).sents:
            if words := sentence.text.strip():
                start = offset + sentence.start_char + sentence.text.index(words)
                spans.append((start, start + len(words)))
        offset += len(line)
    return spans
