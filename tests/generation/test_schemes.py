import subprocess
import sys

import pytest

from wiremark.core.errors import WiremarkError, validate
from wiremark.core.generation.request import Request
from wiremark.core.profiles import create_profile, tune_profile


def test_options_arrive_as_strings_and_override_the_preset(tiny):
    values = {"model": tiny("llama"), "gamma": "0.5", "wlr": "false", "window": "20"}
    profile = create_profile("p", "ssgw", preset="paper", values=values)
    assert profile.format["gamma"] == 0.5
    assert {
        "wlr": False,
        "window": 20,
        "lambda0": 2,
        "similarity": "logits",
    }.items() <= profile.settings.items()


@pytest.mark.parametrize(
    ("scheme", "preset", "values", "cause"),
    [
        ("ssgw", "fast", {}, "the presets are default, paper"),
        ("ssgw", None, {"delta": "2"}, "delta: unknown option"),
        ("kgw", None, {"delta": "nan"}, "delta: .*finite"),
        ("kgw", None, {"gamma": "1"}, "gamma: "),
        ("kgw", None, {"precision": "int4"}, "precision: .*int8"),
    ],
)
def test_bad_options_are_named(scheme, preset, values, cause):
    with pytest.raises(WiremarkError, match=cause):
        create_profile("p", scheme, preset=preset, values=values)


def test_tuning_keeps_the_identity(tiny, profile_of):
    profile = profile_of(tiny("llama"), preset="paper")
    tuned = tune_profile(profile, {"model": tiny("sliding"), "delta_gui": "4", "gamma": "0.25"})
    assert tuned.settings == {**profile.settings, "model": tiny("sliding"), "delta_gui": 4}
    with pytest.raises(WiremarkError, match="identity"):
        tune_profile(profile, {"gamma": "0.5"})
    with pytest.raises(WiremarkError, match="not the one stored"):
        tune_profile(profile, {"model": "openai-community/gpt2"})


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "either prompt or messages"),
        ({"prompt": "a", "messages": []}, "either prompt or messages"),
        ({"prompt": "a", "min_new_tokens": 300}, "above max_new_tokens"),
        ({"prompt": "a", "seed": 2**53}, "seed"),
        ({"prompt": "a", "stop": [""]}, "stop"),
        ({"prompt": "a", "beams": 2}, "unknown option"),
        ({"messages": [{"role": "system", "content": "a"}], "system": "b"}, "once"),
    ],
)
def test_bad_requests_are_named(values, cause):
    with pytest.raises(WiremarkError, match=cause):
        validate(Request, values)


def test_profiles_and_requests_need_no_torch():
    code = (
        "import sys, wiremark.core.generation.schemes, wiremark.core.generation.request;"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
