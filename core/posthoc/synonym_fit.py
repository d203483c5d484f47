"""A masked language model's opinion of a substitute, in the words around it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForMaskedLM
from transformers.utils import logging

from ..errors import WiremarkError
from ..models import cached, load_pretrained, prepack

BATCH = 24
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


class Fit:
    def __init__(self, name: str, revision: str | None) -> None:
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # or the unused pooler's weights are reported at every start
        try:
            model, self.tokenizer = load_pretrained(AutoModelForMaskedLM, name, revision, dtype=torch.float32)
        finally:
            logging.set_verbosity(verbosity)
        if self.tokenizer.mask_token is None:
            raise WiremarkError(f"the model {name!r} has no mask token; give a masked language model")
        self.tokenizer.padding_side = "right"
        self.model = prepack(model)

    def costs(self, gaps: Sequence[Gap]) -> list[float]:
        """How many nats less likely each new word is than the old. A word counts as its first token."""
        if not gaps:
            return []
        rows = self.tokenizer([self._masked(gap) for gap in gaps])["input_ids"]
        words = [
            " " * gap.before.endswith(" ") + word for gap in gaps for word in (gap.new, gap.old or gap.new)
        ]
        spelled = self.tokenizer(words, add_special_tokens=False)["input_ids"]
        tokens = torch.tensor([ids[0] for ids in spelled]).view(-1, 2)
        scores = torch.empty(len(gaps), 2)
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]))
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            scores[batch] = self._predict([rows[row] for row in batch]).gather(1, tokens[batch])
        return [
            (old if gap.old else TYPICAL) - new for gap, (new, old) in zip(gaps, scores.tolist(), strict=True)
        ]

    def _masked(self, gap: Gap) -> str:
        mask: str = self.tokenizer.mask_token
        before = ARTICLE.sub(lambda _: f"{mask} ", gap.before[-CHARACTERS:])
        return before + mask + gap.after[:CHARACTERS].replace(mask, "")

    @torch.inference_mode()
    def _predict(self, rows: list[list[int]]) -> torch.Tensor:
        """Log probabilities at each row's last mask: [rows, vocabulary]."""
        inputs = self.tokenizer.pad({"input_ids": rows}, return_tensors="pt")
        at = (inputs["input_ids"] == self.tokenizer.mask_token_id).cumsum(1).argmax(1)

        def keep_masks(_module: Any, _inputs: Any, output: Any) -> None:
            # The vocabulary's projection costs as much as all the layers, and only the mask needs it.
            output.last_hidden_state = output.last_hidden_state[torch.arange(len(rows)), at, None]

        with self.model.base_model.register_forward_hook(keep_masks):
            logits: torch.Tensor = self.model(**inputs).logits
        return logits[:, 0].log_softmax(-1)


def load_fit(name: str, revision: str | None) -> Fit:
    return cached(("fit", name, revision), "cpu", lambda: Fit(name, revision))
