import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from harness import ANSWER
from wiremark.evaluation import attacks, judges, metrics
from wiremark.evaluation.findings import tally
from wiremark.evaluation.samples import sentences
from wiremark.evaluation.settings import PosthocSettings
from wiremark.evaluation.study import Study

SETTINGS = PosthocSettings(device="cpu")
scores = st.lists(st.integers(-3, 6), min_size=2, max_size=12)


@settings(max_examples=15)
@given(scores, scores)
def test_the_resampled_metrics_are_scikit_learns(marked, unmarked):
    truth = [1] * len(marked) + [0] * len(unmarked)
    area = metrics.auc(marked, unmarked)
    assert area.value == pytest.approx(roc_auc_score(truth, marked + unmarked))
    assert 0 <= area.low <= area.high <= 1
    flags = [[score > 1 for score in each] for each in (marked, unmarked)]
    assert metrics.f1(*flags).value == pytest.approx(f1_score(truth, flags[0] + flags[1], zero_division=0))


def test_a_threshold_flags_no_more_than_its_share_of_unmarked_texts():
    unmarked, marked = list(range(100)), [94, 95, 98.5, 99, 100]
    assert [metrics.detected_at(rate, marked, unmarked).value for rate in (0, 0.01, 0.05)] == [0.2, 0.6, 0.8]


def test_intervals_hold_the_truth_as_often_as_they_say():
    chance = random.Random(0)
    means = [metrics.mean([chance.gauss(3, 2) for _ in range(8)]) for _ in range(300)]
    assert 0.91 < sum(each.low <= 3 <= each.high for each in means) / 300 < 0.99
    assert metrics.share([True] * 20).low == pytest.approx(0.839, abs=0.001)


def test_a_repeat_counts_only_in_the_papers_z():
    finding = tally([("a", True)] * 8 + [("b", False)], 0.5)
    assert (finding.z, finding.papers_z) == (0, pytest.approx(7 / 3))
    assert finding.log_p == pytest.approx(stats.binom.logsf(0, 2, 0.5))


def test_loops_and_changes_are_counted():
    assert (metrics.repeated([1, 2, 3, 4, 5]), metrics.repeated([1, 2] * 4)) == (0, 0.6)
    assert metrics.changed("a b c d", "a x c") == 0.5


@settings(max_examples=40)
@given(st.text("ab .!\n\r\té", max_size=40))
def test_sentences_hold_every_word_once(text):
    assert "".join("".join(text[start:end].split()) for start, end in sentences(text)) == "".join(
        text.split()
    )


def test_word_attacks_change_the_share_asked_for_and_a_higher_rate_only_adds(study):
    texts = [ANSWER] * 3
    swaps = attacks.substitution(study, SETTINGS, SETTINGS.masked_model, 0.3, texts)
    for plans in (attacks.deletion(SETTINGS, texts), swaps):
        for rate in (0.1, 0.3):
            shares = [metrics.changed(ANSWER, attacks.attacked(ANSWER, plan, rate)) for plan in plans]
            assert sum(shares) / 3 == pytest.approx(rate, abs=0.05)
    assert len(attacks.attacked(ANSWER, swaps[0], 0.3).split()) == len(ANSWER.split())


@given(st.integers(0, 60), st.integers(0, 2**32))
def test_copy_paste_keeps_three_separate_fifths(length, seed):
    marked, human = (" ".join(f"{kind}{at}" for at in range(length)) for kind in "mh")
    mixed = attacks.copy_paste(marked, human, random.Random(seed))
    kept = [int(number) for number in re.findall(r"m(\d+)", mixed)]
    assert kept == sorted(set(kept))
    assert (len(kept), len(mixed.split())) == (3 * (length // 5), length)


def test_the_end_of_a_long_text_counts_towards_its_similarity(study):
    other = "Volcanic basalt cools into hexagonal columns beside the northern sea. " * 20
    texts = [ANSWER + " " + ending for ending in (ANSWER, other)]
    same, different = judges.similarities(study, SETTINGS, SETTINGS.embedders[0], texts, texts[:1] * 2)
    assert same == pytest.approx(1)
    assert different < 0.9


def test_work_survives_an_interrupt_and_is_not_shared_between_recipes(tmp_path):
    done = []

    def double(batch):
        if 5 in batch and 5 not in done:
            done.append(5)
            raise KeyboardInterrupt
        done.extend(batch)
        return [2 * number for number in batch]

    def run(recipe):
        study = Study(tmp_path)
        try:
            return study.each("Doubling", recipe, [1, 2, 1, 3, 4, 5], lambda: double, batch=2).values
        finally:
            study.close()

    with pytest.raises(KeyboardInterrupt):
        run("a")
    assert run("a") == [2, 4, 2, 6, 8, 10]
    assert done == [1, 2, 3, 4, 5, 5]
    run("b")
    assert len(done) == 11
