"""A masked language model's view of which words fit a gap."""

from collections.abc import Sequence

import torch

from ..errors import WiremarkError
from ..models import cached
from .masked import MaskedModel


class Fluency(MaskedModel):
    def __init__(self, name: str, int8: bool) -> None:
        super().__init__(name, int8=int8)
        spelt = {token.lstrip("▁Ġ") for token in self.tokenizer.get_vocab()}
        words = sorted(word for word in spelt if word.isascii() and word.isalpha() and word.islower())
        words += [word.capitalize() for word in words]
        encoded = self.tokenizer([f" {word}" for word in words], add_special_tokens=False).input_ids
        self.ids = {word: ids[0] for word, ids in zip(words, encoded, strict=True) if len(ids) == 1}
        """The words that are one token each."""
        if not self.ids:
            raise WiremarkError(
                f"the model {name!r} cannot fill in English words; use a BERT or RoBERTa model"
            )

    def fill(self, gaps: Sequence[tuple[str, str]]) -> list[torch.Tensor]:
        """For each (text before, text after), the log-probability of each token between them."""
        texts = [f" {before}{self.mask}{after.replace(self.mask, '')}" for before, after in gaps]
        found = {at: row for batch, rows in self.predict(texts) for at, row in zip(batch, rows, strict=True)}
        return [found[at] for at in range(len(texts))]


def load_fluency(name: str, int8: bool) -> Fluency:
    return cached(("fluency", name, int8), "cpu", lambda: Fluency(name, int8))
