import random

import pytest

from wiremark.core.detection.detector import Detector
from wiremark.core.scores import Verdict
from wiremark.evaluation.benchmarks.writers import WRITERS

PROSE = """
Yesterday's committee considered several recommendations about neighbourhood transportation, including
“quiet” streets, additional crossings and cheaper tickets. Residents described overcrowded buses,
unreliable timetables and dangerous junctions near the café; engineers promised detailed estimates before
September, although nobody expects construction to begin without government funding.
"""


@pytest.fixture(scope="module")
def marked(ssgw_profile):
    """A detector, and a text in which each word is the greenest of a few."""
    detector = Detector([ssgw_profile])
    rng, words = random.Random(0), ["The"]
    while len(words) < 300:
        choices = rng.sample(PROSE.split(), 12)
        scores = detector.check([f"{words[-1]} {choice}" for choice in choices])
        words.append(max(zip((score.z_score + rng.random() for score in scores), choices, strict=True))[1])
    return detector, " ".join(words)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_mark_survives_each_format(saved, marked, suffix):
    detector, text = marked
    [document] = saved(f"a.{suffix}", WRITERS[suffix](text))
    before, after = detector.check([text, document.text])
    assert after.verdict == Verdict.WATERMARKED
    assert after.green >= 0.97 * before.green
