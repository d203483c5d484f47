"""Prompts, each with what a person wrote after it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from ...core.documents import Document, ReadOptions
from ..samples import documents, enough, sentences

PROMPT_SENTENCES = 3
LONGEST_PROMPT = 512


class Sample(NamedTuple):
    prompt: str
    human: str


def instruction(document: Document) -> str | None:
    found = (value for name, value in (document.fields or {}).items() if name.strip().lower() == "prompt")
    return next((value for value in found if isinstance(value, str) and value.strip()), None)


@dataclass(frozen=True)
class Prompts:
    path: str
    options: ReadOptions
    instructions: bool
    """Whether rows have a `prompt` that their text answers. Otherwise a text's first sentences are one."""
    tokenizer: Tokenizer

    def _pairs(self) -> Iterator[tuple[str, str]]:
        for document in documents(self.path, self.options):
            if self.instructions:
                if prompt := instruction(document):
                    yield prompt, document.text
            elif len(spans := sentences(document.text)) > PROMPT_SENTENCES:
                end = spans[PROMPT_SENTENCES - 1][1]
                yield document.text[:end], document.text[end:]

    def first(self, needed: int, tokens: int) -> list[Sample]:
        """Up to twice as many as `needed`, since human texts also set the thresholds.

        Those whose human text has the full length come first.
        """
        full, short = list[Sample](), list[Sample]()
        for prompt, human in self._pairs():
            asked, written = (
                self.tokenizer.encode(text, add_special_tokens=False) for text in (prompt, human)
            )
            if len(asked) <= LONGEST_PROMPT and len(written):
                cut = human[: written.offsets[:tokens][-1][1]]
                (full if len(written) >= tokens else short).append(Sample(prompt, cut))
            if len(full) == 2 * needed:
                break
        kind = "rows with a prompt" if self.instructions else "texts of more than three sentences"
        enough(self.path, len(full + short), needed, kind)
        return (full + short)[: 2 * needed]


def requests(samples: list[Sample], tokens: int, seed: int, lead: str) -> list[dict[str, Any]]:
    lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens}
    return [
        {"prompt": lead + sample.prompt, "seed": seed * 2**20 + index, **lengths}
        for index, sample in enumerate(samples)
    ]
