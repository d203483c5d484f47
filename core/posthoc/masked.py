"""The masked language model that both post-hoc schemes ask what fits a gap."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoModelForMaskedLM

from ..errors import WiremarkError
from ..models import load_pretrained, prepack

BATCH = 24


class MaskedModel:
    def __init__(self, name: str, revision: str | None = None, int8: bool = False) -> None:
        model, self.tokenizer = load_pretrained(AutoModelForMaskedLM, name, revision, dtype=torch.float32)
        if self.tokenizer.mask_token is None:
            raise WiremarkError(f"the model {name!r} has no mask token; give a masked language model")
        self.tokenizer.padding_side = "right"
        self.mask: str = self.tokenizer.mask_token
        self.model = prepack(model, int8)

    def predict(self, texts: Sequence[str]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Batch by batch: which texts, and the log probabilities at their last masks [texts, vocabulary]."""
        rows = self.tokenizer(list(texts), truncation=True)["input_ids"] if texts else []
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]))
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            yield batch, self._at_last_masks([rows[row] for row in batch])

    @torch.inference_mode()
    def _at_last_masks(self, rows: list[list[int]]) -> torch.Tensor:
        inputs = self.tokenizer.pad({"input_ids": rows}, return_tensors="pt")
        at = (inputs["input_ids"] == self.tokenizer.mask_token_id).cumsum(1).argmax(1)

        def keep_masks(_module: Any, _inputs: Any, output: Any) -> None:
            # The vocabulary's projection costs as much as all the layers, and only the mask needs it.
            output.last_hidden_state = output.last_hidden_state[torch.arange(len(rows)), at, None]

        with self.model.base_model.register_forward_hook(keep_masks):
            logits: torch.Tensor = self.model(**inputs).logits
        return logits[:, 0].log_softmax(-1)
