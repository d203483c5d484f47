from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import ANSWER, MODEL, plain
from wiremark.evaluation.findings import seeded_profile
from wiremark.evaluation.generation.atw import Atw
from wiremark.evaluation.generation.dip import Dip, reweight
from wiremark.evaluation.generation.methods import variant
from wiremark.evaluation.generation.sweet import Sweet
from wiremark.evaluation.posthoc.wtgb import Wtgb
from wiremark.evaluation.settings import PosthocSettings

SETTINGS = PosthocSettings(device="cpu")


@pytest.fixture(scope="module")
def kgw():
    return variant(seeded_profile("ssgw", 0, {"model": MODEL}), "kgw")


@given(st.lists(st.floats(-8, 8), min_size=1, max_size=9))
def test_dip_keeps_the_distribution_over_an_order_and_its_reverse(logits):
    p = torch.tensor(logits, dtype=torch.float64).softmax(0)
    torch.testing.assert_close((reweight(p) + reweight(p.flip(0)).flip(0)) / 2, p)


def test_dip_drops_the_first_tokens_and_doubles_the_last():
    torch.testing.assert_close(reweight(torch.tensor([0.4, 0.2, 0.4])), torch.tensor([0, 0.2, 0.8]))


@pytest.mark.parametrize("kind", [Sweet, Dip, Atw])
def test_a_comparison_method_finds_its_own_mark_and_not_other_text(kind, kgw, study):
    method = kind("method", kgw, "cpu", **({"encoder": SETTINGS.embedders[0]} if kind is Atw else {}))
    lengths = {"min_new_tokens": 90, "max_new_tokens": 90}
    requests = [
        {"prompt": "The harbour board met on Monday to", "seed": seed, **lengths} for seed in range(3)
    ]
    assert all(method.detect(study, method.write(study, requests).texts).flagged(0.01))
    unmarked = method.detect(study, ["", "One", *(plain(seed) for seed in range(10))])
    assert sum(unmarked.flagged(0.01)) <= 1


def test_wtgb_finds_its_own_mark_under_its_own_key_alone(study):
    method = Wtgb("wtgb", bytes(32), SETTINGS)
    marked = method.mark(study, [ANSWER])
    assert 5 <= len(marked.edits[0]) <= 40
    assert method.detect(study, marked.texts).flagged(0.01) == [True]
    assert abs(fmean(method.rekeyed(key).detect(study, marked.texts).z[0] for key in range(12))) < 0.9

    precise = Wtgb("wtgb", bytes(32), PosthocSettings(device="cpu", wtgb_precise=True))
    assert precise.detect(study, marked.texts).z > method.detect(study, marked.texts).z
