"""DiPmark (Wu et al. 2024), for comparison: over keys, its texts are distributed as the model's own."""

import math

import torch
from tokenizers import Tokenizer
from torch import Tensor

from ...core.generation.engine import Engine
from ...core.generation.markers import Bias, Marker
from ...core.generation.rows import upload
from ...core.generation.sequence import Sequence
from ...core.green import KeyedHash, pair_ids
from ..findings import Detect, Finding, tally
from .methods import Comparison

ALPHA = 0.45
CONTEXT = 5
CANDIDATES = 50
"""The experiments sample among this many tokens, so that is the distribution to preserve."""


def reweight(p: Tensor) -> Tensor:
    """With tokens in the key's order, the first α of the mass is dropped, and the last α doubled."""
    mass = p.cumsum(-1)
    lifted = (mass - ALPHA).clamp_min(0) + (mass - (1 - ALPHA)).clamp_min(0)
    return lifted.diff(prepend=torch.zeros_like(lifted[..., :1]))


class DipMarker(Marker):
    def __init__(self, key: bytes) -> None:
        self.hash = KeyedHash(key, "dip")

    def places(self, contexts: Tensor, tokens: Tensor) -> Tensor:
        """Where tokens [rows, candidates] stand in their contexts' order, whose middle is 0."""
        texture = torch.zeros_like(contexts[:, 0])
        for column in contexts.T:
            texture = self.hash.signed(pair_ids(texture, column))
        return self.hash.signed(pair_ids(texture[:, None], tokens))

    def begin(self, sequence: Sequence) -> None:
        sequence.mark = set()

    def bias(self, batch: list[Sequence], main: Tensor, guide: Tensor) -> Bias:
        contexts = [_context(sequence) for sequence in batch]
        logits, tokens = main.topk(min(CANDIDATES, main.shape[1]))
        order = self.places(upload(contexts, main.device), tokens).argsort(-1)
        p = logits.gather(1, order).softmax(-1)
        # The other tokens stay possible, in case the one that is left is an ending that comes too early.
        gain = (reweight(p) / p).nan_to_num(0).clamp_min(math.exp(-60)).log()
        values = torch.full_like(main, -60).scatter_(1, tokens.gather(1, order), gain)
        # To use an order twice would bend the distribution.
        fresh = [[context not in sequence.mark] for context, sequence in zip(contexts, batch, strict=True)]
        return Bias(values * upload(fresh, main.device))

    def advance(self, sequence: Sequence, token: int, notes: list[int]) -> None:
        sequence.mark.add(_context(sequence))


def _context(sequence: Sequence) -> tuple[int, ...]:
    return (*[0] * CONTEXT, *sequence.tokens[-CONTEXT:])[-CONTEXT:]


class Dip(Comparison):
    def marker(self, engine: Engine) -> Marker:
        return DipMarker(self.profile.key)

    def detector(self) -> Detect:
        marker, tokenizer = DipMarker(self.profile.key), Tokenizer.from_str(self.profile.tokenizer or "")

        def find(text: str) -> Finding:
            tokens = tokenizer.encode(text, add_special_tokens=False).ids
            if len(tokens) <= CONTEXT:
                return tally([], 0.5)
            contexts, own = torch.tensor(tokens).unfold(0, CONTEXT + 1, 1).split(CONTEXT, 1)
            green = (marker.places(contexts, own)[:, 0] >= 0).tolist()
            return tally(list(zip(map(tuple, contexts.tolist()), green, strict=True)), 0.5)

        return lambda texts: [find(text) for text in texts]
