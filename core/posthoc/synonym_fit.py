"""A masked language model's opinion of a substitute, in the words around it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..models import cached
from .masked import MaskedModel

CHARACTERS = 80
"""On each side of a gap, so that no row outgrows a model, whatever its script."""
TYPICAL = -2.0
"""The log probability of an original that doesn't fit the gap, and so has none of its own."""
# "A" or "an" would give away the word's first sound, so it is masked too.
ARTICLE = re.compile(r"\ban? \Z", re.IGNORECASE)


class Gap(NamedTuple):
    """A place in an edited sentence, with the word that would fill it and the one that did."""

    before: str
    after: str
    new: str
    old: str
    """Empty where the original doesn't fit the gap, as when "perform" becomes "carry out"."""


class Fit(MaskedModel):
    def costs(self, gaps: Sequence[Gap]) -> list[float]:
        """How many nats less likely each new word is than the old."""
        scores = dict.fromkeys([(gap, word) for gap in gaps for word in (gap.new, gap.old) if word], 0.0)
        asked = defaultdict(list)  # two words of one token each share a row
        for gap, word in scores:
            for row, token in self._questions(gap, word):
                asked[row].append((gap, word, token))
        rows = list(asked)
        for batch, log_p in self.predict(rows):
            for at, answers in zip(batch, log_p, strict=True):
                for gap, word, token in asked[rows[at]]:
                    scores[gap, word] += float(answers[token])
        return [scores.get((gap, gap.old), TYPICAL) - scores[gap, gap.new] for gap in gaps]

    def _questions(self, gap: Gap, word: str) -> Iterator[tuple[str, int]]:
        """For each of the word's tokens, the text with it and the earlier ones masked, and the token.

        Their probabilities multiply to the word's. A lone mask would leave no room for a word in pieces.
        """
        before = ARTICLE.sub(lambda _: f"{self.mask} ", gap.before[-CHARACTERS:])
        after = gap.after[:CHARACTERS].replace(self.mask, "")
        word = " " * before.endswith(" ") + word
        pieces = self.tokenizer(word, add_special_tokens=False, return_offsets_mapping=True)
        ends = (end for _, end in pieces["offset_mapping"])
        for masks, (token, end) in enumerate(zip(pieces["input_ids"], ends, strict=True), 1):
            yield before + self.mask * masks + word[end:] + after, token


def load_fit(name: str, revision: str | None) -> Fit:
    return cached(("fit", name, revision), "cpu", lambda: Fit(name, revision))
