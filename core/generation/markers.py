"""What a marking method gives the decode loop, and the simplest one: KGW."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..profile import Profile
from ..tokens import GreenTable
from .rows import upload
from .sequence import Sequence


class Bias(NamedTuple):
    values: Tensor | float
    """[rows, vocabulary], added to the logits before temperature, top-k and top-p."""
    notes: tuple[Tensor, ...] = ()
    """Flags [rows] for `advance`. They reach the host with the sampled tokens, in the step's one transfer."""


class Marker:
    """Marks nothing. A method overrides what it needs, and changes a sequence only in `begin` and `advance`,
    because a step that runs out of memory is repeated."""

    rows = 1
    """The most rows of the batch that a sequence takes."""

    def begin(self, sequence: Sequence) -> None:
        pass

    def guide_start(self, sequence: Sequence) -> int:
        """Where the context of a second pass begins. From 0 it is the first pass, and costs nothing."""
        return 0

    def bias(self, batch: list[Sequence], main: Tensor, guide: Tensor) -> Bias:
        return Bias(0.0)

    def advance(self, sequence: Sequence, token: int, notes: list[int]) -> None:
        """Called before `token` is appended."""


class Greens(GreenTable):
    """The detector's colours, looked up for sequences."""

    def __init__(self, profile: Profile, width: int, device: torch.device) -> None:
        super().__init__(profile, width, device)
        self.device = device
        self.passed_over = frozenset(self.blank.nonzero()[:, 0].tolist())

    def previous(self, sequence: Sequence) -> int:
        """The token that the detector will pair the next one with."""
        tokens = sequence.tokens
        return next((token for token in reversed(tokens) if token not in self.passed_over), tokens[-1])

    def after(self, batch: list[Sequence], among: Tensor | None = None) -> Tensor:
        """Which tokens would be green next."""
        return self(upload([self.previous(sequence) for sequence in batch], self.device), among)


class KgwMarker(Marker):
    def __init__(self, delta: float, greens: Greens) -> None:
        self.delta, self.greens = delta, greens

    def bias(self, batch: list[Sequence], main: Tensor, guide: Tensor) -> Bias:
        return Bias(self.greens.after(batch) * self.delta)
