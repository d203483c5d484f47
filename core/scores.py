"""What the detector says about a text."""

from dataclasses import dataclass
from enum import StrEnum

DEFAULT_ALPHA = 1e-5
POSSIBLE_ALPHA = 1e-3
LARGEST_ALPHA = 0.5
"""A confidence level such as 0.95, given in alpha's place, would put false flags on record."""


def alpha_problem(alpha: float) -> str | None:
    if 0 < alpha <= LARGEST_ALPHA:
        return None
    return (
        f"{alpha} is out of range; alpha is the false-positive rate, such as 0.05 or 1e-5, "
        f"above 0 and at most {LARGEST_ALPHA}"
    )


class Verdict(StrEnum):
    WATERMARKED = "watermarked"
    POSSIBLE = "possible"
    NOT_DETECTED = "not_detected"
    TOO_SHORT = "too_short"
    WEAK = "weak"
    SKIPPED = "skipped"
    ERROR = "error"


@dataclass(slots=True)
class Span:
    """A marked passage, in characters of the text as it was given."""

    start: int
    end: int
    p_value: float


@dataclass(slots=True)
class Score:
    """One profile's finding in one text."""

    profile: str
    verdict: Verdict
    z_score: float
    log_p: float
    """Natural logarithm of p, corrected for the passage search. It stays finite where p underflows."""
    scored: int
    green: int
    spans: tuple[Span, ...] = ()
    sketch: bytes | None = None
    """For a flag: a small fingerprint of its evidence, by which flags on one shared passage are grouped."""


@dataclass(slots=True)
class Detection:
    scores: list[Score]
    """One for each profile, in the detector's order."""
    hidden: int = 0
    """How many invisible characters were taken out before scoring."""
    lookalikes: int = 0
    """How many look-alike letters inside Latin words were read as Latin."""
