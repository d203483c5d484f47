"""Running methods on one data file, and measuring what they wrote."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from tokenizers import Tokenizer

from ...core.generation.engine import Engine
from ...core.generation.settings import SSGW_PAPER
from ...core.profile import Profile
from ...core.scores import DEFAULT_ALPHA
from .. import metrics
from ..findings import Found
from ..judges import perplexities, similarities
from ..report import Row
from ..settings import GenerationSettings
from ..study import Study
from .atw import Atw
from .dip import Dip
from .methods import Generating, Unmarked, Written, variant
from .prompts import Sample, requests
from .sweet import Sweet

RATES = {"Detected at 0% false positives": 0.0, "At 1%": 0.01, "At 5%": 0.05}
PROBE_TEMPERATURE = 0.75
CONTINUE = "Continue this text.\n\n"


def detection(marked: Found, human: Found) -> Row:
    return {
        "z": metrics.mean(marked.z),
        "Papers' z": metrics.mean([finding.papers_z for finding in marked.findings]),
        **{name: metrics.detected_at(rate, marked.z, human.z) for name, rate in RATES.items()},
        "At the default alpha": metrics.share(marked.flagged(DEFAULT_ALPHA)),
    }


DETECTION = {"z": ".1f", "Papers' z": ".1f", **dict.fromkeys([*RATES, "At the default alpha"], ".0%")}


@dataclass(frozen=True)
class Trial:
    """The first `count` samples, written to `tokens` tokens. All the samples' human texts are the null."""

    study: Study
    settings: GenerationSettings
    name: str
    profile: Profile
    tokenizer: Tokenizer
    instructions: bool
    samples: list[Sample]
    count: int
    tokens: int

    @cached_property
    def lead(self) -> str:
        """A chat model has to be asked to continue a text."""
        if self.instructions:
            return ""
        return CONTINUE if Engine(self.profile, self.settings.device).runner.tokenizer.chat_template else ""

    @property
    def human(self) -> list[str]:
        return [sample.human for sample in self.samples]

    def _own(self, scheme: str) -> Profile:
        return self.profile if self.profile.scheme == scheme else variant(self.profile, scheme)

    def method(self, name: str) -> Generating:
        device, kgw = self.settings.device, variant(self.profile, "kgw")
        if name in ("ssgw", "kgw"):
            return Generating(name, self._own(name), device)
        if name == "ssgw-paper":
            return Generating(name, variant(self.profile, "ssgw", SSGW_PAPER), device)
        if name == "kgw-matched":
            temperature = self._matched_temperature()
            return Generating(f"kgw at temperature {temperature}", self._own("kgw"), device, temperature)
        if name == "atw":
            return Atw(name, kgw, device, encoder=self.settings.embedders[0])
        return {"unmarked": Unmarked, "sweet": Sweet, "dip": Dip}[name](name, kgw, device)

    def _matched_temperature(self) -> float:
        """Where KGW has the perplexity of `ssgw`. Its logarithm is close to linear in the temperature."""
        kgw, few = self.method("kgw"), replace(self, count=min(self.count, self.settings.side))
        target, warm, warm_few, cool_few = (
            math.log(fmean(trial.perplexities(trial.write(method).texts)))
            for trial, method in (
                (self, self.method("ssgw")),
                (self, kgw),
                (few, kgw),
                (few, replace(kgw, temperature=PROBE_TEMPERATURE)),
            )
        )
        slope = max(warm_few - cool_few, 0.1) / (1 - PROBE_TEMPERATURE)
        return round(min(max(1 + (target - warm) / slope, 0.3), 1.5), 2)

    def write(self, method: Generating) -> Written:
        asked = requests(self.samples[: self.count], self.tokens, self.settings.seed, self.lead)
        return method.write(self.study, asked)

    def perplexities(self, texts: Sequence[str]) -> list[float]:
        gap = "\n\n" if self.instructions or self.lead else ""
        pairs = [[sample.prompt + gap, text] for sample, text in zip(self.samples, texts, strict=False)]
        return perplexities(self.study, self.settings, self.settings.judge, pairs)

    def similarities(self, texts: Sequence[str]) -> dict[str, list[float]]:
        unmarked = self.write(self.method("unmarked")).texts
        return {
            column: similarities(self.study, self.settings, name, texts, unmarked)
            for column, name in self.settings.similarity_columns.items()
        }

    @property
    def similarity_columns(self) -> list[str]:
        return list(self.settings.similarity_columns)

    @property
    def formats(self) -> dict[str, str]:
        quality = {"Perplexity": ".1f", **dict.fromkeys(self.similarity_columns, ".3f")}
        return {"Method": "", **DETECTION, **quality, "Repeated 4-grams": ".1%"}

    def row(self, method: Generating, texts: Sequence[str] | None = None) -> Row:
        """The measures of what the method writes, or of other `texts` under its detector."""
        texts = texts or self.write(method).texts
        encodings = self.tokenizer.encode_batch(list(texts))
        row: Row = {
            "Method": method.name,
            **detection(method.detect(self.study, texts), method.detect(self.study, self.human)),
            "Perplexity": metrics.mean(self.perplexities(texts)),
            "Repeated 4-grams": metrics.mean([metrics.repeated(each.ids) for each in encodings]),
        }
        if method.name != "unmarked":
            row |= {name: metrics.mean(values) for name, values in self.similarities(texts).items()}
        return row
