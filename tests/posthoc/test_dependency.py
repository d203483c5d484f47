import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wiremark.core.detection.detector import Detector
from wiremark.core.errors import WiremarkError
from wiremark.core.posthoc.editing import splice
from wiremark.core.posthoc.embedding import embed
from wiremark.core.posthoc.guards import closeness, permitted, stand_ins
from wiremark.core.posthoc.keywords import keywords, yake
from wiremark.core.posthoc.paraphraser import Paraphraser, Sentence
from wiremark.core.posthoc.pipeline import parse
from wiremark.core.posthoc.positions import FUNCTION_WORDS, PairColours, PositionReader, pair_units
from wiremark.core.posthoc.request import MAX_CHARACTERS, Edit, EmbedOptions
from wiremark.core.posthoc.selection import Option, Unit, select
from wiremark.core.profiles import create_profile, tune_profile
from wiremark.core.scores import Verdict

KEPT = [
    "# Keeping a big garden healthy",
    '"water the big plants deeply and often"',
    "`water --deep the beds`",
    "https://example.org/choose/the-right-soil",
    "> Good gardeners often start with the soil.",
    "```\nbegin the big job\n```",
    "does not",
    "20 litres",
    "Mary Green",
    "raised\nbeds",
]
TEXT = f"""{KEPT[0]}

A vegetable garden typically requires regular attention during the summer, because hot weather quickly dries
the soil. Gardeners often choose a sunny corner that offers shelter from strong winds. It is important to
examine the leaves for signs of disease, since small problems usually become serious within a short period.
{KEPT[8]} tells her students to {KEPT[1]}, and the advice {KEPT[6]} change with the season.

{KEPT[4]}

Compost provides the nutrients that plants use to produce healthy roots. It also helps the ground retain
moisture, which reduces the amount of water lost through evaporation. Growers build {KEPT[9]} and give
each one {KEPT[7]} of water. This approach allows people to control the quality of the soil and avoid common
mistakes. The guide at {KEPT[3]} explains the main options, and {KEPT[2]} starts the pump.

{KEPT[5]}

Insects frequently attack young seedlings, but simple barriers can prevent the worst damage. Experienced
growers generally recommend nets, although some select varieties that resist pests. Finally, a
careful gardener keeps notes about the harvest, because these records reveal useful patterns and suggest
improvements for the future. Neighbours often share seeds and discuss the methods that produce good results.

Autumn brings a different set of tasks. Gardeners gather the remaining crops and remove the dead plants, since
rotting stems often shelter harmful insects. They typically spread a thick layer of leaves across the ground,
because this simple cover protects the soil during the cold months. It is also useful to clean the tools and
to examine the fences that surround the plot. Small repairs usually require little effort, but they prevent
larger expenses in the spring.

Winter offers a quiet period that allows people to study catalogues and to create a detailed plan. A sensible
plan assigns each crop to a suitable place and includes a rough schedule. Beginners frequently purchase a huge
number of seeds, although a modest selection generally produces a better harvest. Local clubs provide helpful
advice about difficult problems, and their members gladly demonstrate the techniques that they use at home.
""".replace("\n", "\r\n")


@pytest.fixture(scope="module")
def profile():
    return replace(create_profile("paper", "dependency"), key=bytes(range(32)))


@pytest.fixture(scope="module")
def marked(profile):
    return embed(profile, [TEXT], EmbedOptions(protect=["Raised Beds", "typically"]))[0]


def test_the_mark_is_found_by_its_key_alone(profile, marked):
    other = replace(profile, name="other", key=bytes(32))
    after, before = Detector([profile, other]).detect([marked.text, TEXT])
    assert [score.verdict for score in after.scores] == [Verdict.WATERMARKED, Verdict.NOT_DETECTED]
    assert before.scores[0].verdict == Verdict.NOT_DETECTED
    assert (after.scores[0].log_p, marked.reason) == (marked.score.log_p, None)


def test_only_single_unprotected_words_change(marked):
    assert splice(TEXT, marked.edits) == marked.text
    for edit in marked.edits:
        assert TEXT[edit.start : edit.end] == edit.old != edit.new
        assert (edit.old + edit.new).isalpha()
        assert edit.old[0].isupper() == edit.new[0].isupper()
    for part in [*KEPT, "typically", " can "]:
        assert part.replace("\n", "\r\n") in marked.text


def test_marking_again_changes_nothing(profile, marked):
    (again,) = embed(profile, [marked.text], EmbedOptions())
    assert (again.text, again.edits, again.reason) == (marked.text, [], None)


def test_each_text_that_cannot_be_marked_says_why(profile):
    cases = {
        "Thanks, that helps.": "too short",
        "Der Garten will im Juli viel Wasser, weil die Sonne ihn an nur ein paar Tagen ausdörrt.": "English",
        "菜园在夏天需要很多水，因为太阳很快就会把土壤晒干。": "English",
        "def water(beds):\n    for bed in beds:\n        bed.level = bed.level + rain(bed)\n" * 2: "code",
    }
    empty, huge, *results = embed(profile, [" \n", "a" * (MAX_CHARACTERS + 1), *cases], EmbedOptions())
    assert "empty" in str(empty)
    assert "at most" in str(huge)
    for (text, reason), result in zip(cases.items(), results, strict=True):
        assert (result.text, result.edits) == (text, [])
        assert reason in result.reason


def test_odd_characters_and_data_survive(profile):
    odd = f"\ufeffThe \ud800 file\0 holds <mask> {'QUJD' * 900} here. It usually gives people a simple way"
    text = f"{odd} to check the results </s> that the tool 🙂 creates during the ﬁnal run of the job."
    text += " People often buy the tool because it is important, and they typically choose the large version."
    (result,) = embed(profile, [text], EmbedOptions())
    assert result.edits
    assert splice(text, result.edits) == result.text
    assert all(text[edit.start : edit.end] == edit.old for edit in result.edits)
    assert result.score.verdict == Verdict.WEAK


def test_the_format_is_pinned():
    text = (
        "Because the river flooded, Anna Smith quickly moved the young horses into a dry barn near the farm."
    )
    reader = PositionReader()
    assert [text[start:end] for start, end in reader.locate(text)] == [
        "Because",
        "the",
        "the",
        "into",
        "a",
        "the",
    ]
    assert reader.read([text])[0].ids[:2].tolist() == [6111668840587540542, 266447943890531424]
    first, same, reverse = pair_units([("An", "old"), ("a", "OLD"), ("old", "a")]).ids
    assert first == same != reverse


@given(st.binary(min_size=32, max_size=32), st.sampled_from(["of", "in", "."]))
def test_a_red_determiner_always_has_a_green_stand_in(key, before):
    the, *others = PairColours(key, 0.5).green(pair_units([(before, word) for word in ("the", "a", "these")]))
    assert others == [not the] * 2


def test_yake_by_hand():
    (doc,) = parse(["Cats chase mice"])
    # Each count is 1, so frequency is 1. "Chase" has neighbours on both sides: relatedness 3, the others 2.
    position = 0.0940478
    expected = {
        "cats": 2 * position / (2 / 2),
        "chase": 3 * position / (2 / 3),
        "mice": 2 * position / (2 / 2),
    }
    assert yake(list(doc)) == pytest.approx(expected, rel=1e-5)


def test_keywords_are_entities_first_and_at_most_half_the_words():
    (doc,) = parse(["We sell apples, pears, figs and plums in Paris."])
    found = [token.text for token in keywords(list(doc))]
    assert (found[0], len(found)) == ("Paris", 4)


@pytest.mark.parametrize(
    ("old", "good", "bad"),
    [
        ("reduces", "lowers", ["increases", "reduced", "prevents", "helps", "will"]),
        ("often", "frequently", ["never", "always", "usually", "daily"]),
        ("severe", "serious", ["mild", "unsevere", "viral", "three", "painless"]),
        ("keep", "retain", ["kept", "keeping"]),
        ("the", "this", ["these", "no", "every", "an"]),
    ],
)
def test_guards(old, good, bad):
    (doc,) = parse(["It often helps and reduces severe pain if you keep the dose."])
    token = next(token for token in doc if token.text == old)
    usable = [word for word in (good, *bad) if closeness(token, word, 0.5) and permitted(token, word)]
    assert usable == [good]


def test_function_words_and_their_stand_ins_are_the_same_positions():
    assert set(stand_ins()) == {(label, word) for label, words in FUNCTION_WORDS.items() for word in words}
    assert all(set(words) <= FUNCTION_WORDS[label] for (label, _), words in stand_ins().items())


def test_shared_passes_score_like_a_plain_pass_for_each_candidate():
    model = Paraphraser("google/flan-t5-small", None, False, ["large", "huge", "alleviate", "a", "enormous"])
    text = "They bought a big house by the sea."
    sentence = Sentence(model, "paraphrase: ", text, 17)
    scored = sentence.look_ahead(14, 17, sentence.candidates(14, 17, 100))
    source = model.tokenizer(f"paraphrase: {text}", return_tensors="pt").input_ids

    def plain(word):
        ids = model.tokenizer(f"They bought a {word} house by", add_special_tokens=False).input_ids
        with torch.inference_mode():
            logits = model.model(source, decoder_input_ids=torch.tensor([[model.start, *ids[:-1]]])).logits
        return float(logits[0].log_softmax(-1)[range(len(ids)), ids].sum())

    assert {len(candidate.tokens) for candidate in scored} == {1, 2}
    for candidate in scored:
        assert candidate.loss == pytest.approx(plain("big") - plain(candidate.word), abs=0.01)


def flips(costs):
    return [
        Option(cost, at, {at: Unit(1000 + at, True)}, [Edit(at, at + 1, "", "")])
        for at, cost in costs.items()
    ]


def test_doubtful_edits_stop_at_the_verdict_and_good_ones_at_the_target():
    units = {at: Unit(at, at % 2 == 1) for at in range(100)}
    doubtful = select(flips(dict.fromkeys(range(0, 100, 2), 5.0)), units, 0.5, 1e-9)
    good = select(flips(dict.fromkeys(range(0, 100, 2), -5.0)), units, 0.5, 1e-9)
    # P(73 or more of 100) = 2.3e-6 and P(80 or more) = 5.6e-10.
    assert (len(doubtful), len(good)) == (23, 30)
    assert select(flips({0: 5.0, 2: -5.0}), units, 0.5, 1e-9) == [Edit(2, 3, "", "")]


@given(st.dictionaries(st.integers(0, 29), st.floats(-10, 20)))
def test_neighbours_are_never_both_replaced(costs):
    units = {at: Unit(at, False) for at in range(30)}
    chosen = {edit.start for edit in select(flips(costs), units, 0.5, 1e-9)}
    assert not any(at + 1 in chosen for at in chosen)
    assert all(chosen & {at - 1, at, at + 1} for at, cost in costs.items() if cost <= 0)


def test_bad_profiles_and_settings_are_refused(profile):
    assert tune_profile(profile, {"max_cost": "2"}).settings["max_cost"] == 2
    for values, message in (({"gamma": 0.3}, "identity"), ({"colour": 1}, "unknown option")):
        with pytest.raises(WiremarkError, match=message):
            tune_profile(profile, values)
    with pytest.raises(WiremarkError, match="cannot load the model"):
        embed(tune_profile(profile, {"model": "distilbert/distilroberta-base"}), [TEXT], EmbedOptions())
    with pytest.raises(WiremarkError, match="marks while generating"):
        embed(replace(profile, scheme="kgw"), [TEXT], EmbedOptions())
    with pytest.raises(WiremarkError, match=r"en_core_web_sm-3\.7\.1"):
        Detector([replace(profile, format={**profile.format, "pipeline": "en_core_web_sm-3.7.1"})])


def test_a_profile_is_made_without_spacy_or_torch():
    code = (
        "import sys, wiremark.core.posthoc.embedding; from wiremark.core.profiles import create_profile;"
        "create_profile('p', 'dependency'); print({'spacy', 'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
