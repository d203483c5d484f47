"""Verdicts and figures in plain words, the same in the console and in printed reports."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core.scores import Verdict

if TYPE_CHECKING:
    from jinja2 import Environment


class Words(NamedTuple):
    label: str
    meaning: str


VERDICTS: Mapping[str, Words] = {
    Verdict.WATERMARKED: Words(
        "Watermarked",
        "Some of this wording came from a text that this installation marked. "
        "That doesn't tell who put it here or why: a writer who quotes marked text is flagged too.",
    ),
    Verdict.POSSIBLE: Words(
        "Possible",
        "There is a hint of a mark, too faint to rely on. Up to one unmarked text in a thousand looks like "
        "this by chance. It is worth a look, and is not a flag.",
    ),
    Verdict.NOT_DETECTED: Words(
        "Not detected",
        "None of the marks that were looked for was found. That does not mean that a person wrote the text: "
        "other systems leave no such mark, and heavy rewriting removes one.",
    ),
    Verdict.TOO_SHORT: Words(
        "Too short", "The text is too short to tell: even a fully marked one would not stand out."
    ),
    Verdict.WEAK: Words(
        "Weak mark", "A scan would not flag this text. It is too short, or left too little choice of words."
    ),
    Verdict.SKIPPED: Words(
        "Skipped", "This is not a document that can be scanned, so nothing is known about it."
    ),
    Verdict.ERROR: Words("Error", "This item could not be processed, so nothing is known about it."),
}


def odds(log_p: float) -> str:
    """As "1 in 40,000", rounded so that the chance never looks smaller than it is."""
    digits = -log_p / math.log(10) + 1e-9
    if digits >= 15:
        return "less than 1 in a thousand trillion"
    step = 10 ** max(int(digits) - 1, 0)
    number = int(10**digits // step * step)
    for size, name in ((10**12, "trillion"), (10**9, "billion"), (10**6, "million")):
        if number >= size:
            return f"1 in {number / size:g} {name}"
    return f"1 in {number:,}"


def p_value(log_p: float) -> str:
    """From its logarithm, since a strong mark's p is too small for a float."""
    if log_p > math.log(1e-3):
        return f"{math.exp(log_p):.2g}"
    exponent = math.floor(log_p / math.log(10))
    mantissa, carry = f"{10 ** (log_p / math.log(10) - exponent):.1e}".split("e")
    return f"{mantissa}e{exponent + int(carry)}"


def false_flags(expected: float) -> str:
    if expected >= 0.5:
        return f"about {count(max(round(expected), 1), 'flag')} would still be expected by chance"
    if expected <= 0:
        return "there could be no false flag, because nothing was tested"
    # The expected number bounds the chance of at least one.
    return f"the chance of even one false flag would be {odds(math.log(expected))} at most"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def when(time: datetime) -> str:
    time = time.astimezone(UTC)
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


def templates(folder: Path) -> "Environment":
    """Every value is escaped, and a misspelt name is an error."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    found = Environment(
        loader=FileSystemLoader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    found.globals["VERDICTS"] = VERDICTS
    found.filters.update({each.__name__: each for each in (odds, p_value, false_flags, count, when)})
    found.filters.update(number="{:,}".format, log=math.log)
    return found
