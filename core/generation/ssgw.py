"""Semantic self-guided watermarking: the paper's Algorithm 1 (AWLT) and Algorithm 2 (DGWA)."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from .markers import Bias, Greens, Marker
from .rows import upload
from .runner import Runner
from .sampling import temperatures
from .sequence import Sequence
from .settings import SsgwSettings


class Prediction(NamedTuple):
    p: Tensor  # [rows, vocabulary]
    entropy: Tensor  # [rows, 1], like the next two
    top_p: Tensor
    top: Tensor


def predict(logits: Tensor) -> Prediction:
    p = logits.softmax(-1)
    # H = log Z - E[logit], which spares a logarithm of every probability. A logit may be -inf.
    top_logit, top = logits.max(-1, keepdim=True)
    top_p = p.gather(1, top)
    entropy = top_logit - top_p.log() - (p * logits).nansum(-1, keepdim=True)
    return Prediction(p, entropy, top_p, top)


def awlt(main: Prediction, guide: Prediction, tokens: Tensor, lambda0: Tensor, s: SsgwSettings) -> Tensor:
    """Algorithm 1's watermark logits for `tokens` [rows, candidates]."""
    suppression = lambda0 * (main.entropy + guide.entropy).sigmoid()
    suppression = suppression.where((main.top == guide.top) & s.mps, 1)
    # The favourite is suppressed and then divided by itself, so it is the others that grow.
    shares = guide.p.gather(1, tokens) * (suppression / guide.top_p)
    return s.delta_gui * shares.where(tokens != guide.top, 1)


def cosine(a: Tensor, b: Tensor) -> Tensor:
    lengths: Tensor = a.norm(dim=-1, keepdim=True) * b.norm(dim=-1, keepdim=True)
    return (a * b).sum(-1, keepdim=True) / lengths


def level(bias: Tensor, logits: Tensor, neutral: Tensor, temperature: Tensor) -> Tensor:
    """Raise the `neutral` tokens by what the others gained on average, so that they stay as likely."""
    others = logits.masked_fill(neutral, -math.inf)
    before, after = ((x / temperature).logsumexp(-1, keepdim=True) for x in (others, others + bias))
    return bias.where(~neutral, (temperature * (after - before)).nan_to_num())


@dataclass
class State:
    window: int
    lambda0: float
    started: bool
    opened: bool = False
    """Whether the text has a token of its own, for the next to make a pair with."""
    similar_run: int = 0
    certain_run: int = 0
    pairs: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))


class SsgwMarker(Marker):
    def __init__(self, settings: SsgwSettings, greens: Greens, runner: Runner, counts: Counter[str]) -> None:
        self.settings, self.greens, self.counts = settings, greens, counts
        self.rows = 2 if settings.guidance else 1
        self.neutral = greens.blank[: runner.width].index_fill(0, runner.endings, True) & settings.keep_layout
        self.neutral[runner.numerals] = settings.keep_numbers

    def begin(self, sequence: Sequence) -> None:
        s = self.settings
        # Logits never differ from themselves, so without a second pass there is no start to wait for.
        sequence.mark = State(s.window, s.lambda0, started=not (s.wait_to_start and s.guidance))

    def guide_start(self, sequence: Sequence) -> int:
        state: State = sequence.mark
        return max(len(sequence.tokens) - state.window, 0) if self.settings.guidance else 0

    def bias(self, batch: list[Sequence], main: Tensor, guide: Tensor) -> Bias:
        s, width = self.settings, main.shape[1]
        states = [[sequence.mark.lambda0, sequence.mark.started, sequence.mark.opened] for sequence in batch]
        lambda0, started, opened = upload(states, main.device, torch.float32).T[..., None]
        if few := 0 < s.candidates < width:
            logits, tokens = main.topk(s.candidates)
        else:
            logits, tokens = main, torch.arange(width, device=main.device).expand_as(main)

        first = predict(main)
        second = first if guide is main else predict(guide)
        compared = (main, guide) if s.similarity == "logits" else (first.p, second.p)
        similar = cosine(*compared) > s.similarity_threshold
        certain = (first.top == second.top) & (first.entropy + second.entropy < s.theta)
        guided = started.bool() | ~similar
        bias = (awlt(first, second, tokens, lambda0, s) + s.delta_base).where(guided, s.delta_ini)

        wanted = self.greens.after(batch, tokens if few else None)
        wanted &= first.top_p <= s.forced
        if s.plausibility:
            wanted &= logits >= main.gather(1, first.top) + math.log(s.plausibility)
        if s.skip_unscored:
            # The detector never sees the prompt, and every chat prompt ends alike: a bias on the first
            # token would only tilt how all answers begin.
            wanted &= opened.bool() & ~self._repeats(batch, tokens)
        bias = bias.where(wanted, 0)
        if s.keep_layout or s.keep_numbers:
            bias = level(bias, logits, self.neutral[tokens], temperatures(batch, main.device))
        values = torch.zeros_like(main).scatter_(1, tokens, bias) if few else bias
        return Bias(values, (similar[:, 0], certain[:, 0]))

    def _repeats(self, batch: list[Sequence], tokens: Tensor) -> Tensor:
        """A pair counts once, so a second bias would buy no evidence, and it would feed loops."""
        followers = [list(sequence.mark.pairs.get(self.greens.previous(sequence), ())) for sequence in batch]
        most = max(map(len, followers))
        seen = upload([row + [-1] * (most - len(row)) for row in followers], tokens.device)
        return (tokens[:, :, None] == seen[:, None]).any(-1)

    def advance(self, sequence: Sequence, token: int, notes: list[int]) -> None:
        s, (similar, certain) = self.settings, notes
        state: State = sequence.mark
        if state.opened:
            state.pairs[self.greens.previous(sequence)].add(token)
        state.opened |= token not in self.greens.passed_over
        state.started |= not similar
        if state.started:
            sequence.guided += 1
            state.window += 1
            self._update_suppression(state, bool(certain))
        state.similar_run = state.similar_run + 1 if similar else 0
        if s.wlr and state.similar_run >= s.wlr_patience and (sequence.written + 1) % s.wlr_stride == 0:
            self.counts["resets"] += 1
            state.window, state.similar_run = s.window, 0

    def _update_suppression(self, state: State, certain: bool) -> None:
        s = self.settings
        state.certain_run = state.certain_run + 1 if certain else 0
        if s.dscu and state.certain_run >= s.dscu_patience:
            state.lambda0 += 1
        elif s.restore_lambda and not certain:
            state.lambda0 = s.lambda0
