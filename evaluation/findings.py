"""What a method's detector finds, in the same terms for Wiremark's schemes and for the others."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from ..core.canonical import canonical
from ..core.detection import statistics
from ..core.detection.detector import Detector
from ..core.profile import Profile
from ..core.profiles import create_profile
from ..core.scheme import get_scheme
from .study import Study, digest

Detect = Callable[[list[str]], list["Finding"]]


@dataclass(frozen=True)
class Finding:
    z: float
    """Over distinct units."""
    papers_z: float
    """With repeats counted."""
    log_p: float

    def flagged(self, alpha: float) -> bool:
        return self.log_p <= math.log(alpha)


def tally(units: Sequence[tuple[Hashable, bool]], gamma: float) -> Finding:
    """From a text's units in order, each with whether it is green."""
    distinct = dict(reversed(units))
    green, scored = sum(distinct.values()), len(distinct)
    papers_z = statistics.z_score(sum(colour for _, colour in units), len(units), gamma)
    return Finding(
        statistics.z_score(green, scored, gamma), papers_z, statistics.log_tail(green, scored, gamma)
    )


def seeded_profile(scheme: str, seed: int, values: Mapping[str, Any]) -> Profile:
    """Calibrated like any other, but with a key that anyone can derive. It is for experiments only."""
    return create_profile(scheme, scheme, values=values, draw=Random(seed).randbytes)


class Found(NamedTuple):
    findings: list[Finding]
    seconds: list[float]

    @property
    def z(self) -> list[float]:
        return [finding.z for finding in self.findings]

    def flagged(self, alpha: float) -> list[bool]:
        return [finding.flagged(alpha) for finding in self.findings]


class Method(ABC):
    """A way to mark texts, with its detector."""

    name: str

    @property
    @abstractmethod
    def detecting(self) -> Any:
        """All that detection depends on, as JSON."""

    @abstractmethod
    def detector(self) -> Detect: ...

    def detect(self, study: Study, texts: Sequence[str]) -> Found:
        made = study.each(f"Detecting {self.name}", ["detect", self.detecting], texts, self.detector)
        return Found([Finding(**value) for value in made.values], made.seconds)


def identity(profile: Profile) -> str:
    return digest([profile.key.hex(), dict(profile.format), profile.tokenizer]).hex()


def profile_detector(profile: Profile) -> Detect:
    scheme, detector = get_scheme(profile.scheme), Detector([profile])
    reader, colouring = scheme.reader(profile), scheme.colouring(profile)

    def detect(texts: list[str]) -> list[Finding]:
        findings = []
        read = reader.read([canonical(text).text for text in texts])
        for score, units in zip(detector.check(texts), read, strict=True):
            green = int(colouring.green(units).sum()) if len(units.ids) else 0
            papers_z = statistics.z_score(green, len(units.ids), colouring.gamma)
            findings.append(Finding(score.z_score, papers_z, score.log_p))
        return findings

    detect(["Its models are loaded by the first text."])
    return detect
