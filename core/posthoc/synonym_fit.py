"""A masked language model's opinion of a substitute, in the words around it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForMaskedLM

from ..errors import WiremarkError
from ..models import cached, load_pretrained, prepack

BATCH = 24
MAX_TOKENS = 128


class Gap(NamedTuple):
    """A place in an edited sentence, with the word that would fill it and the one that did."""

    before: str
    after: str
    new: str
    old: str
    """Empty where the original doesn't fit the gap, as when "perform" becomes "carry out"."""


class Fit:
    def __init__(self, name: str, revision: str | None) -> None:
        model, self.tokenizer = load_pretrained(AutoModelForMaskedLM, name, revision, dtype=torch.float32)
        if self.tokenizer.mask_token is None:
            raise WiremarkError(f"the model {name!r} has no mask token; give a masked language model")
        self.model = prepack(model)

    def scores(self, gaps: Sequence[Gap]) -> list[tuple[float, float]]:
        """The log probabilities of each gap's new and old word. A word counts as its first token."""
        if not gaps:
            return []
        mask = self.tokenizer.mask_token
        rows = self._encode([f"{gap.before}{mask}{gap.after}" for gap in gaps], special=True)
        spelled = [
            " " * gap.before.endswith(" ") + word for gap in gaps for word in (gap.new, gap.old or gap.new)
        ]
        words = torch.tensor([ids[0] for ids in self._encode(spelled, special=False)]).view(-1, 2)
        scores = torch.empty(len(gaps), 2)
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]))
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            scores[batch] = self._predict([rows[row] for row in batch]).gather(1, words[batch])
        return [(new, old) for new, old in scores.tolist()]

    def _encode(self, texts: list[str], special: bool) -> list[list[int]]:
        rows: list[list[int]] = self.tokenizer(texts, add_special_tokens=special)["input_ids"]
        return rows

    @torch.inference_mode()
    def _predict(self, rows: list[list[int]]) -> torch.Tensor:
        """Log probabilities at each row's mask: [rows, vocabulary]."""
        inputs = self.tokenizer.pad({"input_ids": rows}, return_tensors="pt")
        at = torch.tensor([row.index(self.tokenizer.mask_token_id) for row in rows])

        def keep_masks(_module: Any, _inputs: Any, output: Any) -> None:
            # The vocabulary's projection costs as much as all the layers, and only the mask needs it.
            output.last_hidden_state = output.last_hidden_state[torch.arange(len(rows)), at, None]

        with self.model.base_model.register_forward_hook(keep_masks):
            logits: torch.Tensor = self.model(**inputs).logits
        return logits[:, 0].log_softmax(-1)


def load_fit(name: str, revision: str | None) -> Fit:
    return cached(("fit", name, revision), "cpu", lambda: Fit(name, revision))
