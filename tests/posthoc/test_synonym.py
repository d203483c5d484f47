import math
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wiremark.core.detection.detector import Detector
from wiremark.core.posthoc.editing import splice
from wiremark.core.posthoc.embedding import embed
from wiremark.core.posthoc.request import Edit, EmbedOptions
from wiremark.core.posthoc.synonym_fit import Gap, load_fit
from wiremark.core.posthoc.synonym_marking import before_edits, trim
from wiremark.core.profiles import create_profile
from wiremark.core.scores import Verdict

KEPT = [
    "# An important guide for people who often bake",
    '"it is important to use a specific flour"',
    "`use the often important flag`",
    "https://example.org/important/often",
    "```\nit is important\n```",
    "is not essential",
    "such\r\nas",
    "Essential Grain Company",
]
PARAGRAPHS = [
    "Sourdough is a type of bread that relies on wild yeast. It is usually made with a starter that "
    "contains microbes such as yeasts and bacteria. These microbes produce gas, which leads to a light "
    "crumb. However, the process is slow, because they are sensitive to cold. For example, a cool kitchen "
    "can affect the rise.",
    "It is important to keep the starter warm. People often use a variety of methods, including a lamp "
    "that stays on overnight. This helps to maintain a steady temperature, especially in winter. In "
    "addition, bakers typically try to feed it on a regular basis. The main goal is a culture that is "
    "lively and mild.",
    "Flour plays a significant role in the result, depending on the specific grain. Rye is commonly used "
    "in dense loaves, while wheat is better for light ones. Moreover, it is difficult to determine "
    "whether a dough is ready, so it is a good idea to keep notes. Despite the effort, there is a wide "
    "range of rewards. Finally, the craft allows someone to share food that tastes good. In conclusion, "
    "patience is essential for good bread.",
]
TEXT = (
    f"{KEPT[0]}\r\n\r\n{PARAGRAPHS[0]}  \r\n\r\n{KEPT[4]}\n\n- **Warmth:** {PARAGRAPHS[1]}\n"
    f"- The {KEPT[7]} says {KEPT[1]}, and {KEPT[2]} is at {KEPT[3]}.\n\n"
    f"A scale {KEPT[5]}, nor are tools {KEPT[6]} baskets.\t{PARAGRAPHS[2]}\n"
)


@pytest.fixture(scope="module")
def profiles():
    profile = create_profile("words", "synonym")
    return [replace(profile, key=bytes([number]) * 32) for number in range(8)]


@pytest.fixture(scope="module")
def marked(profiles):
    return [embed(profile, [TEXT], EmbedOptions())[0] for profile in profiles[:3]]


def test_the_mark_is_found_with_its_key_alone(profiles, marked):
    for own, result in enumerate(marked):
        [detection] = Detector(profiles).detect([result.text])
        assert result.score.verdict == Verdict.WATERMARKED
        assert detection.scores[own].log_p == result.score.log_p
        assert [score.verdict == Verdict.WATERMARKED for score in detection.scores].count(True) == 1


def test_only_the_listed_edits_are_made_and_they_spare_what_is_protected(marked):
    for result in marked:
        assert splice(TEXT, result.edits) == result.text
        assert all(TEXT[edit.start : edit.end] == edit.old != edit.new for edit in result.edits)
        assert all(kept in result.text for kept in KEPT)


def test_each_edit_takes_away_a_red_unit_or_two(profiles, marked):
    for profile, result in zip(profiles, marked, strict=False):
        [before] = Detector([profile]).check([TEXT])
        substitutions = [edit for edit in result.edits if edit.old.lower() not in ("a", "an")]
        gone = (before.scored - before.green) - (result.score.scored - result.score.green)
        assert len(substitutions) <= gone <= 2 * len(substitutions)


def test_marking_again_changes_nothing_even_where_the_mark_is_weak(profiles, marked):
    for profile, result in zip(profiles, marked, strict=False):
        weak = embed(profile, [each[:150] for each in PARAGRAPHS[:2]], EmbedOptions())
        assert all(each.score.verdict != Verdict.WATERMARKED for each in weak)
        assert any(each.edits and each.score.verdict == Verdict.WEAK for each in weak)
        again = embed(profile, [each.text for each in [result, *weak]], EmbedOptions())
        assert [each.edits for each in again] == [[], [], []]


def test_a_milder_target_makes_fewer_edits_spread_over_the_text(profiles, marked):
    [mild] = embed(profiles[0], [TEXT], EmbedOptions(target_p=1e-5))
    assert 0 < len(mild.edits) < len(marked[0].edits)
    assert math.log(1e-6) < mild.score.log_p <= math.log(1e-5)
    assert mild.edits[0].start < len(TEXT) / 3
    assert mild.edits[-1].start > 2 * len(TEXT) / 3


def test_a_users_terms_are_kept(profiles, marked):
    terms = sorted({edit.old for edit in marked[0].edits[:6]})
    [result] = embed(profiles[0], [TEXT], EmbedOptions(protect=terms))
    assert not {edit.old.lower() for edit in result.edits} & {term.lower() for term in terms}


def test_a_marked_passage_is_located_among_other_text(profiles):
    [result] = embed(profiles[0], [" ".join(PARAGRAPHS)], EmbedOptions(target_p=1e-30))
    before, after = (
        " ".join(f"{way}{n} often floods in spring." for n in range(60)) for way in ("Lane", "Road")
    )
    [score] = Detector(profiles[:1]).check([f"{before} {result.text} {after}"])
    [span] = score.spans
    assert score.verdict == Verdict.WATERMARKED
    assert abs(span.start - len(before)) < 300
    assert abs(span.end - len(before + result.text)) < 300


def test_apostrophes_keep_the_texts_shape(profiles):
    text = "It’s a cold day, and it is the farmer’s turn to go out." + FILLER
    edits = {(edit.old, edit.new) for key in profiles for edit in embed(key, [text], EmbedOptions())[0].edits}
    assert {("It’s", "It is"), ("it is", "it’s")} <= edits


FILLER = " The rest was read out in the hall by the clerk, and then we all went home to have our tea."
NEVER = [
    (
        "There was a significant difference, and her vital signs held.",
        "significant difference, and her vital signs",
    ),
    ("A significant change was seen, and it was statistically sound.", "significant change"),
    ("It's also been a dry year for the farm.", "It's also been"),
    ("Patients that have a fever should rest at home.", "Patients that have"),
    ("He has been tired since he moved to the coast.", "since he moved"),
    ("While the rice is cooking, chop the onion.", "While the rice"),
    ("The town floods like a bath in the spring.", "floods like a bath"),
    ("The payment is due to the landlord at the close of term.", "due to the landlord"),
    ("Those who came late stood at the back.", "Those who came"),
    ("We need an exact and precise count of the stock.", "exact and precise"),
    ("The individual programs run on one host.", "The individual programs"),
    ("The mill was founded by monks, and he was released in May from jail.", "was released"),
    ("They will find the cause, as well as advise on the cure.", "as well as advise"),
    ("The index is built on the primary key of the table.", "primary key"),
]
SOMETIMES = [
    ("Rest is an important part of the cure.", "Rest is a (crucial|key|vital) part"),
    ("The statute allows tenants to withhold the rent.", "statute permits tenants"),
    ("However, the vote was put off.", "(But|Yet|That said,) the vote"),
    ("The nurse has shown that the dose is safe.", "has demonstrated that"),
    ("A person with a cough should stay at home.", "An individual with"),
    ("Frost led to a poor harvest.", "Frost resulted in a poor"),
]


@pytest.fixture(scope="module")
def versions(profiles):
    """What eight keys make of each sentence."""
    sentences = [sentence for sentence, _ in NEVER + SOMETIMES]
    results = [embed(profile, [each + FILLER for each in sentences], EmbedOptions()) for profile in profiles]
    return {
        sentence: [each.text for each in column]
        for sentence, *column in zip(sentences, *results, strict=True)
    }


@pytest.mark.parametrize(("sentence", "kept"), NEVER)
def test_another_sense_or_a_fixed_term_is_left_alone(versions, sentence, kept):
    assert all(kept in text for text in versions[sentence])


@pytest.mark.parametrize(("sentence", "edited"), SOMETIMES)
def test_articles_capitals_and_inflections_follow_an_edit(versions, sentence, edited):
    assert all(text.startswith(sentence) or re.search(edited, text) for text in versions[sentence])
    assert any(re.search(edited, text) for text in versions[sentence])


def test_a_narrow_member_is_replaced_and_never_written(profiles):
    def versions_of(word):
        text = f"Cold is one of the risks, and the flu can {word} fever in children." + FILLER
        return {
            embed(key, [text], EmbedOptions())[0].text.split(" can ")[1].split(" fever")[0]
            for key in profiles
        }

    assert versions_of("cause") == {"cause", "lead to", "result in"}
    assert versions_of("lead to") == {"lead to", "result in"}


def test_a_word_in_several_tokens_is_judged_whole(profiles):
    fit = load_fit(profiles[0].settings["model"], None)
    gaps = [
        Gap("Laws play a role in ", " children from harm.", "safeguarding", "protecting"),
        Gap("Laws play a role in ", " children from harm.", "marinating", "protecting"),
        Gap("Laws play a role in ", " children from harm.", "protecting", "safeguarding"),
    ]
    fitting, absurd, back = fit.costs(gaps)
    assert fitting < profiles[0].settings["max_cost"] < absurd
    assert back == pytest.approx(-fitting, abs=1e-3)


def test_the_language_model_vetoes_a_broken_idiom(profiles):
    fit = load_fit(profiles[0].settings["model"], None)
    gaps = [
        Gap("They live in a ", " house.", "large", "big"),
        Gap("Relax, it is no ", " deal.", "large", "big"),
    ]
    plain, idiom = fit.costs(gaps)
    assert plain < profiles[0].settings["max_cost"] < idiom
    assert fit.costs(gaps[:1]) == pytest.approx([plain], abs=1e-3)


@settings(max_examples=12)
@given(
    st.lists(
        st.sampled_from([*" ".join(PARAGRAPHS).split(), "\n", "😀", "<mask>", "—", "(", "’s"]), min_size=30
    )
)
def test_any_jumble_is_marked_by_its_listed_edits_alone(profiles, words):
    text = " ".join(words)
    [result] = embed(profiles[0], [text], EmbedOptions())
    assert splice(text, result.edits) == result.text
    assert result.text.count("\n") == text.count("\n")


def test_an_edit_is_trimmed_to_the_words_that_change():
    assert trim(Edit(5, 18, "in a way that", "in a manner that")) == Edit(10, 13, "way", "manner")
    assert trim(Edit(0, 7, "help to", "help")) == Edit(0, 7, "help to", "help")


def test_later_edits_are_moved_back_to_the_original():
    text, first = "aa bb cc", [Edit(3, 5, "bb", "bbbbb")]
    later = [Edit(0, 2, "aa", "a"), Edit(9, 11, "cc", "c")]
    assert splice(text, first + before_edits(first, later)) == splice(splice(text, first), later)
    assert before_edits(first, [Edit(3, 8, "bbbbb", "x")]) == []
