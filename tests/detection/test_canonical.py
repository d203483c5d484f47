import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wiremark.core import canonical as module
from wiremark.core.canonical import canonical

AWKWARD = list(
    "ab e.\n\r\t\0\xa0\xad´\u0301\u0323\u200b\ufeff\ud800“’—…ﬁ½оаЖο中，한\u1112\u1161\u11abｶﾞ\u0bc6\u0bbe😀"
)
awkward = st.text(st.sampled_from(AWKWARD), max_size=30) | st.text(max_size=30)


@pytest.mark.parametrize(
    ("text", "expected", "hidden", "lookalikes"),
    [
        ("\ufeff  One\r\ntwo\xa0\u2003three\u2028", "One two three", 0, 0),
        ("“It’s ﬁne”—she said… 3–4", '"It\'s fine"--she said... 3-4', 0, 0),
        ("cafe\u0301 ｗｉｄｅ x²", "café wide x2", 0, 0),
        ("wa\u200bter\xadmark\0\ud800", "watermark", 4, 0),
        ("Thе cаt is а сорy", "The cat is a copy", 0, 6),
        ("А cаt", "A cat", 0, 2),
        ("TNFα", "TNFa", 0, 0),
        ("❤\ufe0f 👩\u200d🔬", "❤ 👩🔬", 0, 0),
        # Assigned after Unicode 14, with a decomposition that a newer Python would apply.
        ("ﬃ\U0001e030", "ffi\U0001e030", 0, 0),
    ],
)
def test_stored_vectors(text, expected, hidden, lookalikes):
    form = canonical(text)
    assert (form.text, form.hidden, form.lookalikes) == (expected, hidden, lookalikes)


@pytest.mark.parametrize(
    "text",
    [
        "А он сказал, что у нас есть Wi-Fi и сахар.",
        "Ο ΚΑΙΡΟΣ και το νερό",
        "今天天气很好。",
        "The word сор is Russian.",
    ],
)
def test_other_scripts_are_left_whole(text):
    form = canonical(text)
    assert (form.text, form.hidden, form.lookalikes) == (text, 0, 0)


def test_russian_beside_a_disguised_word_is_left_whole():
    assert canonical("The wоrd: мир и сор").text == "The word: мир и сор"


@given(awkward, st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_normal_forms_read_alike(text, form):
    assert canonical(unicodedata.normalize(form, text)).text == canonical(text).text


@given(awkward)
def test_slices_change_nothing(text):
    expected = canonical(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_SLICE", 1)
        assert canonical(text) == expected


@given(st.lists(awkward, min_size=2, max_size=2))
def test_a_word_maps_back_exactly_whatever_surrounds_it(sides):
    text = f"{sides[0]} QQzzQQ {sides[1]}"
    form = canonical(text)
    start = form.text.index("QQzzQQ")
    assert text[slice(*form.original(start, start + 6))] == "QQzzQQ"


@given(awkward)
def test_offsets_are_ordered_and_inside_the_text(text):
    form = canonical(text)
    spans = [form.original(at, at + 1) for at in range(len(form.text))]
    assert all(0 <= start < end <= len(text) for start, end in spans)
    assert spans == sorted(spans)


def test_a_span_takes_in_what_was_folded_inside_it_and_nothing_beside_it():
    text = "\u200b“ﬁ\u200brst”\u200b  cafe\u0301"
    form = canonical(text)
    assert [text[slice(*form.original(*span))] for span in [(1, 6), (8, 12)]] == ["ﬁ\u200brst", "cafe\u0301"]


def test_every_pile_of_accents_is_cut():
    assigned = filter(module._assigned().match, map(chr, range(sys.maxunicode + 1)))
    assert all(module._PILE.match(each * 256) for each in assigned if module._is_accent(each))
