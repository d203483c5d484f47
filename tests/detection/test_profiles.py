import random
from dataclasses import replace

import numpy as np
import pytest
from pydantic import create_model

from wiremark.core.calibration import Collection, common_phrases, sample
from wiremark.core.detection.detector import Detector
from wiremark.core.errors import WiremarkError
from wiremark.core.generation.engine import Engine
from wiremark.core.generation.request import Request
from wiremark.core.profiles import create_profile, successor, tune_profile

MODEL = {"model": "HuggingFaceTB/SmolLM2-135M"}


@pytest.fixture(autouse=True)
def seeded_keys(monkeypatch):
    monkeypatch.setattr("secrets.token_bytes", random.Random(0).randbytes)


@pytest.fixture(scope="module")
def created():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("secrets.token_bytes", random.Random(1).randbytes)
        return create_profile("main", "ssgw", values=MODEL)


def test_a_new_key_leaves_common_phrases_less_green_than_chance(created):
    common = common_phrases(created)
    unscreened = [common.lean(replace(created, key=bytes([number]) * 32)) for number in range(50)]
    assert common.lean(created) < -0.5 < 0.5 < np.median(unscreened)


def test_a_successor_differs_only_in_name_and_key(created):
    rotated = successor(created, "next")
    assert len(rotated.key) == 32
    assert rotated.key != created.key
    assert replace(rotated, name="main", key=created.key) == created


def test_a_templated_collection_holds_its_rate_after_calibration_and_rotation(created, write):
    templates = [write(150, seed) for seed in range(6)]
    letters = [f"{write(25, 100 + at)} {templates[at % 6]}" for at in range(600)]

    def worst_rate(profiles):
        rows = Detector(profiles).detect(letters[300:], 0.01)
        return np.mean(
            [[score.verdict == "watermarked" for score in row.scores] for row in rows], axis=0
        ).max()

    calibrated = create_profile("letters", "ssgw", values=MODEL, calibrate_on=iter(letters[:300]))
    assert worst_rate([calibrated, successor(calibrated, "next")]) <= 0.01
    unlucky = [replace(created, key=bytes([number]) * 32) for number in range(40)]
    assert worst_rate(unlucky) > 0.05
    collection = Collection.unpack(calibrated.calibration)
    assert collection.risk(calibrated) < 0.1 < 1 < max(map(collection.risk, unlucky))


def test_a_sample_is_bounded_even_and_its_own_sample():
    drawn = sample(f"{number:05}" * 1500 for number in range(5000))
    assert 7_900_000 < sum(map(len, drawn)) <= 8_000_000
    assert np.mean([int(text[:5]) for text in drawn]) == pytest.approx(2500, abs=200)
    assert sample(drawn) == drawn


def test_one_short_document_cannot_calibrate(prose):
    with pytest.raises(WiremarkError, match="give more"):
        create_profile("main", "ssgw", values=MODEL, calibrate_on=[prose])


def test_new_settings_and_defaults_change_no_old_result(created, write, monkeypatch):
    text = write(150, share=0.6, profile=created)
    before = Detector([created]).detect([text])
    monkeypatch.setattr(
        "wiremark.core.generation.schemes.Identity", create_model("Identity", gamma=(float, 0.5))
    )
    assert create_profile("new", "ssgw", values=MODEL).format["gamma"] == 0.5
    changed = tune_profile(created, {"precision": "int8"})
    assert changed.settings["precision"] == "int8"
    assert Detector([changed]).detect([text]) == before


def test_the_prompt_is_never_scored_and_a_memorised_answer_is_not_called_marked(created, write):
    marked_prompt = write(200, share=0.9, profile=created)
    counting = "Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday. " * 3
    requests = [
        Request(prompt=marked_prompt, max_new_tokens=3, seed=0),
        Request(prompt=counting.strip(), max_new_tokens=14, temperature=0),
    ]
    after_prompt, memorised = Engine(created, "cpu").generate(requests)
    assert Detector([created]).check([marked_prompt])[0].verdict == "watermarked"
    assert after_prompt.score.verdict == "too_short"
    assert memorised.score.verdict in ("weak", "too_short")
