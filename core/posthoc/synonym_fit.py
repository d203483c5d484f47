"""A masked language model's opinion of a substitute, in the words around it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import torch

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
        """How many nats less likely each new word is than the old. A word counts as its first token."""
        if not gaps:
            return []
        words = [
            " " * gap.before.endswith(" ") + word for gap in gaps for word in (gap.new, gap.old or gap.new)
        ]
        spelled = self.tokenizer(words, add_special_tokens=False)["input_ids"]
        tokens = torch.tensor([ids[0] for ids in spelled]).view(-1, 2)
        scores = torch.empty(len(gaps), 2)
        for batch, log_p in self.predict([self._masked(gap) for gap in gaps]):
            scores[batch] = log_p.gather(1, tokens[batch])
        return [
            (old if gap.old else TYPICAL) - new for gap, (new, old) in zip(gaps, scores.tolist(), strict=True)
        ]

    def _masked(self, gap: Gap) -> str:
        before = ARTICLE.sub(lambda _: f"{self.mask} ", gap.before[-CHARACTERS:])
        return before + self.mask + gap.after[:CHARACTERS].replace(self.mask, "")


def load_fit(name: str, revision: str | None) -> Fit:
    return cached(("fit", name, revision), "cpu", lambda: Fit(name, revision))
