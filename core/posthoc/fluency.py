"""A masked language model's view of which words fit a gap."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForMaskedLM

from ..errors import WiremarkError
from ..models import cached, load_pretrained, prepack

BATCH = 32


class MaskedModel:
    def __init__(self, name: str, int8: bool) -> None:
        model, self.tokenizer = load_pretrained(AutoModelForMaskedLM, name, dtype=torch.float32)
        self.model = prepack(model, int8)
        spelt = {token.lstrip("▁Ġ") for token in self.tokenizer.get_vocab()}
        words = sorted(word for word in spelt if word.isascii() and word.isalpha() and word.islower())
        words += [word.capitalize() for word in words]
        encoded = self.tokenizer([f" {word}" for word in words], add_special_tokens=False).input_ids
        self.ids = {word: ids[0] for word, ids in zip(words, encoded, strict=True) if len(ids) == 1}
        """The words that are one token each."""
        if not self.ids or self.tokenizer.mask_token is None:
            raise WiremarkError(
                f"the model {name!r} cannot fill in English words; use a BERT or RoBERTa model"
            )

    @torch.inference_mode()
    def fill(self, gaps: Sequence[tuple[str, str]]) -> list[torch.Tensor]:
        """For each (text before, text after), the log-probability of each token between them."""
        mask = self.tokenizer.mask_token
        texts = [f" {before.replace(mask, '')}{mask}{after.replace(mask, '')}" for before, after in gaps]
        return [row for at in range(0, len(texts), BATCH) for row in self._fill(texts[at : at + BATCH])]

    def _fill(self, texts: list[str]) -> torch.Tensor:
        inputs = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")

        # The output layer is half of the work, and only the gaps need it.
        def keep_gaps(_module: Any, _inputs: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state[
                inputs.input_ids == self.tokenizer.mask_token_id
            ]

        with self.model.base_model.register_forward_hook(keep_gaps):
            logits: torch.Tensor = self.model(**inputs).logits
        return logits.log_softmax(-1)


def load_masked_model(name: str, int8: bool) -> MaskedModel:
    return cached(("masked", name, int8), "cpu", lambda: MaskedModel(name, int8))
