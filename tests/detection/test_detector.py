import math
import pickle
import subprocess
import sys
import textwrap
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wiremark.core.detection.detector import Detector
from wiremark.core.detection.groups import group_flags
from wiremark.core.errors import WiremarkError
from wiremark.core.tokens import TokenReader, fetch_tokenizer


@pytest.fixture(scope="module")
def detector(profile):
    return Detector([profile])


def score(detector, text, **options):
    return detector.detect([text], **options)[0].scores[0]


def figures(found):
    return found.verdict, found.scored, found.green, found.z_score, found.log_p


def test_stored_vector(detector, prose, write):
    whole, passage = score(detector, prose), score(detector, f"{prose} {write(60, share=0.9)} {prose[::-1]}")
    assert (whole.scored, whole.green, passage.scored, passage.green) == (183, 55, 580, 178)
    assert [whole.log_p, passage.log_p] == pytest.approx([-2.55866754, -30.91361846])


def test_only_the_right_key_finds_a_mark(profile, make_profile, write, monkeypatch):
    gpt2 = make_profile(name="gpt2", number=2, tokenizer=fetch_tokenizer("openai-community/gpt2"))
    profiles = [make_profile(1, "other"), profile, gpt2]
    text = write(150, share=0.6)
    alone = [score(Detector([each]), text) for each in profiles]
    reads, read = [], TokenReader.read
    monkeypatch.setattr(TokenReader, "read", lambda self, texts: reads.append(self) or read(self, texts))
    assert Detector(profiles).detect([text])[0].scores == alone
    assert [each.verdict for each in alone] == ["not_detected", "watermarked", "not_detected"]
    assert len(reads) == 2


def test_a_sentence_repeated_200_times_is_not_flagged(make_profile):
    detector = Detector([make_profile(number) for number in range(40)])
    scores = detector.detect(["Please do not reply to this message, because nobody reads it. " * 200])[
        0
    ].scores
    assert {(each.verdict, each.scored) for each in scores} == {("not_detected", 13)}


@pytest.mark.parametrize("text", ["", " \n", "Yes", "Yes.", "\0", "\ud800", "no " * 500])
def test_next_to_nothing_is_too_short(detector, text):
    assert score(detector, text).verdict == detector.check([text])[0].verdict == "too_short"


def test_check_calls_an_unmarked_answer_weak(detector, prose, write):
    texts = ["The capital of France is the city of Paris.", prose, write(150, share=0.6)]
    assert [each.verdict for each in detector.check(texts)] == ["weak", "weak", "watermarked"]


def test_alpha_moves_the_verdict_and_not_the_score(detector, write):
    text = next(
        text for seed in range(99) if score(detector, text := write(60, seed, 0.3)).verdict == "possible"
    )
    lenient = score(detector, text, alpha=1e-3)
    assert (lenient.verdict, lenient.log_p) == ("watermarked", score(detector, text).log_p)


@pytest.mark.parametrize("alpha", [0, 0.95, 1, -1, math.nan])
def test_alpha_must_be_a_rate(detector, alpha):
    with pytest.raises(WiremarkError, match="false-positive rate"):
        detector.detect(["text"], alpha)


def test_an_unknown_format_is_refused(profile):
    with pytest.raises(WiremarkError, match="format version 99"):
        Detector([replace(profile, format={**profile.format, "version": 99})])


def test_no_profile_is_refused():
    with pytest.raises(WiremarkError, match="no profile"):
        Detector([])


def test_a_fresh_process_gives_the_same_score_and_loads_no_model_library(detector, profile, write):
    code = (
        "import pickle, sys; from wiremark.core.detection.detector import Detector\n"
        "profile, text = pickle.load(sys.stdin.buffer); found = Detector([profile]).detect([text])\n"
        "heavy = {'torch', 'transformers', 'spacy', 'scipy'} & set(sys.modules)\n"
        "pickle.dump((found, heavy), sys.stdout.buffer)"
    )
    text = write(150, share=0.6)
    run = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps((profile, text)), capture_output=True, check=True
    )
    assert pickle.loads(run.stdout) == (detector.detect([text]), set())


@settings(max_examples=30)
@given(st.lists(st.text(max_size=200) | st.integers(0, 300), max_size=6))
def test_a_batch_changes_no_result(detector, write, items):
    texts = [write(item, item, 0.5) if isinstance(item, int) else item for item in items]
    assert detector.detect(texts, 0.01) == [detector.detect([text], 0.01)[0] for text in texts]


COPIES = {
    "line ends": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "wrapped": lambda text: textwrap.fill(text, 40),
    "spaces": lambda text: text.replace(" ", " \xa0"),
    "curly": lambda text: text.replace("'", "’").replace('"', "”"),
    "ligatures": lambda text: text.replace("fi", "ﬁ").replace("fl", "ﬂ"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "zero-width": "\u200b".join,
    "look-alikes": lambda text: text.translate(str.maketrans("aeopc", "аеорс")),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_keeps_its_score(detector, prose, write, name):
    text = f"{prose}\n\n{write(200, share=0.7)}\n"
    original, copy = detector.detect([text, COPIES[name](text)])
    assert original.scores[0].verdict == "watermarked"
    assert figures(copy.scores[0]) == figures(original.scores[0])
    assert (copy.hidden > 0, copy.lookalikes > 0) == (name == "zero-width", name == "look-alikes")


@pytest.mark.parametrize("name", ["line ends", "spaces", "zero-width"])
def test_passages_are_found_in_the_text_as_given(detector, write, name):
    parts = [write(3000, 1), write(150, 2, 0.8), write(2000, 3), write(300, 4, 0.5), write(500, 5)]
    parts = [COPIES[name](part + "\n") for part in parts]
    found = score(detector, "".join(parts))
    assert found.verdict == "watermarked"
    assert len(found.spans) == 2
    for span, at in zip(found.spans, (1, 3), strict=True):
        start, end = len("".join(parts[:at])), len("".join(parts[: at + 1]))
        assert min(end, span.end) - max(start, span.start) > 0.8 * (
            max(end, span.end) - min(start, span.start)
        )
        assert math.exp(found.log_p) <= span.p_value <= 1e-5


def test_a_text_marked_throughout_is_one_span(detector, write):
    text = write(600, share=0.6)
    (span,) = score(detector, text).spans
    assert span.end - span.start > 0.97 * len(text)


def test_a_short_passage_is_found_where_half_of_all_units_are_green(make_profile, write):
    profile = make_profile(gamma=0.5)
    before, passage = write(600, 1), write(70, 2, 1.0, profile)
    (span,) = score(Detector([profile]), f"{before} {passage} {write(600, 3)}").spans
    assert (span.start, span.end) == pytest.approx((len(before), len(before) + len(passage)), abs=50)


def test_flags_on_one_passage_form_one_group(detector, write):
    footer, notice, plain_footer = write(120, 100, 0.8), write(120, 101, 0.8), write(100, 102)
    texts = [f"{write(300, seed)} {footer}" for seed in range(10)]
    texts += [f"{write(200, seed)} {notice} {write(50 * seed, seed + 50)}" for seed in range(10, 15)]
    texts += [f"{write(200, seed, 0.7)} {plain_footer}" for seed in range(20, 25)]
    texts += [f"{write(300, seed, 0.7)} {footer}" for seed in range(30, 35)]
    sketches = [each.scores[0].sketch for each in detector.detect(texts)]
    assert group_flags(sketches) == [0] * 10 + [10] * 5 + list(range(15, 25))
    assert group_flags([]) == []


def test_a_span_does_not_spread_over_repeated_text(profile, write):
    repeats = " ".join([write(40, seed=1)] * 20)
    [found] = Detector([profile]).detect([f"{repeats} {write(150, seed=2, share=0.9)}"])
    [span] = found.scores[0].spans
    assert abs(span.start - len(repeats)) < 150
