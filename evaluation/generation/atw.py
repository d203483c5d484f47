"""ATW (Liu and Bu 2024), for comparison: the text's meaning so far chooses whose logits are scaled up."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ...core.generation.engine import Engine
from ...core.generation.markers import Bias, Marker
from ...core.generation.rows import upload
from ...core.generation.runner import Runner
from ...core.generation.sequence import Sequence
from ...core.generation.ssgw import predict
from ..findings import Detect, Finding, tally
from ..judges import embed, embedder
from ..study import digest
from .entropy import entropies, tokens_of
from .methods import Comparison

OPENING = 50
"""Tokens that are all marked, with a fixed green list, while there is too little text to measure."""
OPENING_DELTA, DELTA = 1.0, 1.5
THRESHOLD = 2.0
STRIDE = 10
"""The text is embedded anew after this many tokens. The paper does so at each one."""


class AtwMarker(Marker):
    rows = 2

    def __init__(self, runner: Runner, key: bytes, encoder: str) -> None:
        self.runner, self.encoder = runner, embedder(encoder, str(runner.device), torch.float32)
        # For the paper's trained mapping: each token has a secret plane, and is green on one side of it.
        # Like meanings then give like lists, and a token is green for half of all meanings.
        chance = torch.Generator().manual_seed(int.from_bytes(digest(["atw", key.hex()])[:7]))
        size = embed(self.encoder, [""]).shape[1]
        self.planes = torch.randn(runner.width, size, generator=chance).to(runner.device)
        self.secret = torch.randn(size, generator=chance).to(runner.device)

    def meaning(self, tokens: tuple[int, ...]) -> Tensor:
        return embed(self.encoder, [self.runner.tokenizer.decode(tokens)])[0] if tokens else self.secret

    def begin(self, sequence: Sequence) -> None:
        sequence.mark = lru_cache(1)(lambda tokens: self.planes @ self.meaning(tokens) > 0)

    def guide_start(self, sequence: Sequence) -> int:
        """Entropy is measured without the prompt, as the detector must measure it."""
        return sequence.prompt_length if sequence.written >= OPENING else 0

    def bias(self, batch: list[Sequence], main: Tensor, guide: Tensor) -> Bias:
        green = torch.stack([s.mark(_embedded(s.tokens[s.prompt_length :])) for s in batch])
        opening = upload([[s.written < OPENING] for s in batch], main.device, torch.bool)
        delta = torch.where(opening, OPENING_DELTA, DELTA * (predict(guide).entropy >= THRESHOLD))
        # Logits have no natural zero, and GPT-2's are negative, where scaling would push green tokens down.
        return Bias((main - main.mean(-1, keepdim=True)) * delta * green)


def _embedded(tokens: list[int]) -> tuple[int, ...]:
    return tuple(tokens[: len(tokens) // STRIDE * STRIDE]) if len(tokens) >= OPENING else ()


@dataclass(frozen=True)
class Atw(Comparison):
    encoder: str = ""

    @property
    def detecting(self) -> Any:
        return [super().detecting, self.encoder]

    def marker(self, engine: Engine) -> AtwMarker:
        return AtwMarker(engine.runner, self.profile.key, self.encoder)

    def detector(self) -> Detect:
        marker = self.marker(Engine(self.profile, self.device))

        def find(text: str) -> Finding:
            tokens, meaning = tokens_of(marker.runner, text), lru_cache(1)(marker.meaning)
            unsure = [True, *(entropies(marker.runner, tokens) >= THRESHOLD).tolist()]
            # A token's colour changes slowly along a text, so it is the token that counts once.
            units = [
                (token, bool(marker.planes[token] @ meaning(_embedded(tokens[:at])) > 0))
                for at, token in enumerate(tokens)
                if at < OPENING or unsure[at]
            ]
            return tally(units, 0.5)

        return lambda texts: [find(text) for text in texts]
