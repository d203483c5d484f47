"""SWEET (Lee et al. 2023), for comparison: KGW, but only where the model is unsure."""

import itertools

import torch
from torch import Tensor

from ...core.generation.engine import Engine
from ...core.generation.markers import Bias, KgwMarker, Marker
from ...core.generation.sequence import Sequence
from ...core.generation.ssgw import predict
from ...core.tokens import SPACE_MARKS
from ..findings import Detect, Finding, tally
from .entropy import entropies, tokens_of
from .methods import Comparison

THRESHOLD = 0.9


class SweetMarker(KgwMarker):
    def bias(self, batch: list[Sequence], main: Tensor, guide: Tensor) -> Bias:
        return Bias((predict(main).entropy > THRESHOLD) * super().bias(batch, main, guide).values)


class Sweet(Comparison):
    def marker(self, engine: Engine) -> Marker:
        return SweetMarker(self.profile.settings["delta"], engine.greens)

    def detector(self) -> Detect:
        engine = Engine(self.profile, self.device)
        runner, greens = engine.runner, engine.greens
        # Tokens that differ only by a space share their colours, so they are one unit.
        spelling = {token: text.lstrip(SPACE_MARKS) for text, token in runner.tokenizer.get_vocab().items()}

        def find(text: str) -> Finding:
            tokens = tokens_of(runner, text)
            unsure = [False, *(entropies(runner, tokens) > THRESHOLD).tolist()]
            seen = [at for at, token in enumerate(tokens) if token not in greens.passed_over]
            pairs = [(tokens[a], tokens[b]) for a, b in itertools.pairwise(seen) if unsure[b]]
            previous, own = torch.tensor(pairs, dtype=torch.long, device=runner.device).reshape(-1, 2).T
            green = greens(previous, own[:, None])[:, 0].tolist()
            units = [(spelling[a], spelling[b]) for a, b in pairs]
            return tally(list(zip(units, green, strict=True)), self.profile.format["gamma"])

        return lambda texts: [find(text) for text in texts]
