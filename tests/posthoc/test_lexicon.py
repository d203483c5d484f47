import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wiremark.core.canonical import canonical
from wiremark.core.detection.detector import Detector
from wiremark.core.errors import WiremarkError
from wiremark.core.posthoc.lexicon import load_lexicon
from wiremark.core.posthoc.lexicon_reader import MEMBERS, choices_of, load_reader
from wiremark.core.posthoc.lexicon_tokens import Table
from wiremark.core.posthoc.protection import NEGATIONS
from wiremark.core.posthoc.synonym import SetColouring
from wiremark.core.posthoc.synonym_constructions import CONSTRUCTIONS
from wiremark.core.posthoc.synonym_guards import is_written, parse_guards
from wiremark.core.profiles import create_profile, tune_profile
from wiremark.core.scheme import Units
from wiremark.core.scores import Verdict

LEXICON, READER = load_lexicon(), load_reader(1)
PINNED = (
    "However, it is important to follow the guidelines, since problems such as naïve dosing often lead to "
    "harm--depending on the specific drug. These risks, including overdose, are usually based on large "
    "amounts."
)
WORDS = sorted({word for form in READER.forms[::9] for word in form.text.split()})
texts = st.one_of(
    st.lists(st.sampled_from([*WORDS, *["the", "is", "to", ".", ",", "It", "é", "--"] * 20])).map(" ".join),
    st.text(),
).map(lambda text: canonical(text).text)


@pytest.fixture(scope="module")
def profile():
    return create_profile("words", "synonym")


def scored(text):
    return [text[start:end] for start, end in READER.locate(text)]


def test_the_first_lexicon_never_changes():
    assert LEXICON.digest == "c3a7fe5d8efd5e9f"


def test_stored_vectors():
    [units] = READER.read([PINNED])
    assert "|".join(scored(PINNED)) == (
        "However,|However,|it is|important|important|follow|such as|often|lead to|on|specific|"
        "These|, including|usually|usually|on|large"
    )
    assert int(units.ids.sum()) == 0xD4DAB2FB9F43D01C
    assert "".join(map(str, SetColouring(bytes(range(32))).green(units).astype(int))) == "10101000100110001"


def test_every_line_is_well_formed():
    known = {*CONSTRUCTIONS, "free", "anytag", "frames", "compound", "late"}
    for entry in LEXICON.entries:
        assert 2 <= len(set(entry.members)) == len(entry.members) < MEMBERS, entry
        assert parse_guards(entry.guards).flags <= known | {f"{member}*" for member in entry.members}, entry
        assert len(entry.members) == 4 or not entry.is_double, entry
    assert len({entry.members for entry in LEXICON.entries}) >= 1000


def test_every_key_leaves_a_green_member_that_may_be_written():
    ids, colouring = np.arange(400, dtype=np.uint64).reshape(2, -1), SetColouring(bytes(32))
    for entry in LEXICON.entries:
        greens = [
            np.all(
                [
                    colouring.green(Units(own, np.full(len(own), choice, "u1")))
                    for own, choice in zip(ids, choices_of(entry, member), strict=False)
                ],
                axis=0,
            )
            for member in range(len(entry.members))
            if is_written(entry, member)
        ]
        assert np.any(greens, axis=0).all(), entry


def test_the_two_units_of_a_double_set_are_independent_coins():
    [units] = READER.read(["It rained. Moreover, it snowed."])
    colours = Counter(tuple(SetColouring(key.to_bytes(32)).green(units)) for key in range(2000))
    assert len(colours) == 4
    assert all(430 < count < 570 for count in colours.values())


def test_no_set_holds_a_negation_or_changes_a_modal_or_quantifier():
    forceful = (
        "can could may might must shall should will would all any some many most few several each every both"
    )
    for entry in LEXICON.entries:
        found = [set(member.split()) & {*NEGATIONS, *forceful.split(), "always"} for member in entry.members]
        assert all(words == found[0] for words in found), entry
        assert not any("n't" in member for member in entry.members)


@pytest.mark.parametrize(
    ("member", "slot", "expected"),
    [
        ("carry out", "past", "carried out"),
        ("show", "participle", "shown"),
        ("go through", "s", "goes through"),
        ("occur", "ing", "occurring"),
        ("utilize", "ing", "utilizing"),
        ("family member", "pl", "family members"),
        ("permit", "past", "permitted"),
        ("country", "pl", "countries"),
    ],
)
def test_inflection(member, slot, expected):
    assert LEXICON.inflect(member, slot) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We grow fruits such as pears.", ["such as"]),
        ("We like pears.", []),
        ("Take essential steps, and essential oils.", ["essential"]),
        ("She read Essential Reading.", []),
        ("See often/seldom, often_seen and often-used.", []),
        ("Vous often, mais pas éoften.", ["often"]),
        ("The rumour spread quickly.", ["quickly"]),
        ("The rumour spread. Quickly, we left.", []),
        ("Help people in need.", ["people"]),
        ("Help people and businesses.", []),
        ("Help people. Businesses can wait.", ["people"]),
        ("It rained. Moreover, it snowed.", ["Moreover", "Moreover"]),
    ],
)
def test_limits_decide_what_is_scored(text, expected):
    assert scored(text) == expected


def test_an_edit_changes_one_choice_and_no_unit():
    old, new = READER.read(
        ["Doctors carry out an important test, often.", "Doctors perform a crucial test, often."]
    )
    assert len(old.ids) == 3
    assert old.ids.tolist() == new.ids.tolist()
    assert (old.choices != new.choices).tolist() == [True, True, False]


@given(st.lists(texts, max_size=5))
def test_a_text_reads_the_same_alone_and_in_a_batch(batch):
    for text, units in zip(batch, READER.read(batch), strict=True):
        alone = READER.positions(text)
        assert units.ids.tolist() == alone.units.ids.tolist()
        assert units.choices.tolist() == alone.units.choices.tolist()
        places = sorted({*zip(alone.starts, alone.ends, strict=True)})
        assert all(first[1] <= second[0] for first, second in pairwise(places))
        for start, end, form in zip(alone.starts, alone.ends, alone.forms, strict=True):
            assert READER.forms[form].text.strip(", ").split()[-1] in text[start:end].lower()


@given(st.sets(st.integers(0, 2**64 - 2), max_size=30), st.lists(st.integers(0, 2**64 - 2), max_size=10))
def test_the_table_agrees_with_a_dictionary(keys, others):
    values = {key: number for number, key in enumerate(keys, 1)}
    table = Table(np.array(list(values), np.uint64), np.array(list(values.values()), np.int64))
    asked = [*keys, *others]
    assert table[np.array(asked, np.uint64)].tolist() == [values.get(key, 0) for key in asked]


@pytest.mark.parametrize("size", [2, 3, 4])
def test_each_member_is_green_half_the_time_and_never_without_a_red_partner(size):
    ids, colouring = np.arange(40_000, dtype=np.uint64), SetColouring(bytes(32))
    green = np.array(
        [colouring.green(Units(ids, np.full(len(ids), MEMBERS * size + m, "u1"))) for m in range(size)]
    )
    assert np.abs(green.mean(1) - 0.5).max() < 0.01
    assert set(green.sum(0).tolist()) == {size // 2, (size + 1) // 2}


def test_a_repeated_sentence_is_not_flagged(profile):
    [score] = Detector([profile]).check(["It is important to use a specific method. " * 200])
    assert score.scored < 10
    assert score.verdict != Verdict.WATERMARKED


@pytest.mark.parametrize(
    ("change", "advice"), [({"lexicon": 2}, "upgrade"), ({"lexicon_digest": "0"}, "reinstall")]
)
def test_another_lexicon_is_an_error_and_never_a_clean_result(profile, change, advice):
    with pytest.raises(WiremarkError, match=advice):
        Detector([replace(profile, format={**profile.format, **change})])


def test_options(profile):
    assert tune_profile(profile, {"max_cost": "4"}).settings["max_cost"] == 4
    with pytest.raises(WiremarkError, match="identity"):
        tune_profile(profile, {"lexicon": 2})
    with pytest.raises(WiremarkError, match="unknown option"):
        create_profile("x", "synonym", values={"delta": 2})
    with pytest.raises(WiremarkError, match="dependency scheme"):
        create_profile("x", "synonym", preset="paper")


def test_detection_loads_neither_spacy_nor_torch():
    script = (
        "import sys; from wiremark.core.profiles import create_profile;"
        "from wiremark.core.detection.detector import Detector;"
        "Detector([create_profile('a', 'synonym')]).detect(['It is often so.']);"
        "sys.exit(bool({'spacy', 'torch', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
