"""Temperature, top-k and top-p, each row with its own."""

import math

import torch
from torch import Tensor

from .rows import upload
from .sequence import Sequence

COLDEST = 1e-4


def temperatures(batch: list[Sequence], device: torch.device) -> Tensor:
    return upload([[max(sequence.request.temperature, COLDEST)] for sequence in batch], device, torch.float32)


def sample(logits: Tensor, batch: list[Sequence]) -> Tensor:
    """A token for each row, or -1 where the logits hold no distribution."""
    width = logits.shape[1]
    counts = [1 if s.request.temperature == 0 else min(s.request.top_k or width, width) for s in batch]
    options = [[count, s.request.top_p, s.draw] for count, s in zip(counts, batch, strict=True)]
    top_k, top_p, draw = upload(options, logits.device, torch.float32).T[..., None]
    values, tokens = logits.topk(max(counts))
    values.masked_fill_(torch.arange(max(counts), device=logits.device) >= top_k, -math.inf)
    p = (values / temperatures(batch, logits.device)).softmax(-1)
    p.masked_fill_(p.cumsum(-1) - p > top_p, 0)
    mass = p.cumsum(-1)
    # Strictly below: a draw that rounds to 1 still lands on a token that has some probability.
    choice = (mass < draw * mass[:, -1:]).sum(-1, keepdim=True)
    return tokens.gather(1, choice).where(mass[:, -1:] > 0, -1)[:, 0]
