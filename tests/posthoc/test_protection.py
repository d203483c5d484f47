import pytest
from hypothesis import given
from hypothesis import strategies as st

from wiremark.core.posthoc.embedding import prepare
from wiremark.core.posthoc.protection import lock_structure
from wiremark.core.posthoc.request import EmbedOptions

BEFORE, AFTER = "We start with plain prose.", "And we finish with ordinary prose."


def free(text, locked, word):
    start = text.index(word)
    return not any(locked[start : start + len(word)])


def locks(text, *protect):
    return prepare([(text, lock_structure(text))], EmbedOptions(protect=list(protect)))[0].locked


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "part",
    [
        'She called it "a big mistake" and left.',
        "She called it “a big mistake” and left.",
        "She called it ‘the dogs’ big mistake’ and left.",
        "She called it 'what isn't a big mistake' and left.",
        "She called it „a big mistake“ and left.",
        "She called it « a big mistake » and left.",
        "She called it 「a big mistake」 and left.",
        "She called it ``a big mistake'' and left.",
        "She called it &quot;a big mistake&quot; and left.",
        'He said, "they call it "a small one" but it is big to me" and left.',
        'He wrote:\n\n"Dear all,\n\nthis is a big day\n\nfor us."',
        "“It began as a big storm.\n\n“It ended in rain.”",
        'A 5" nail and "a big\nhammer" will do.',
        "> a quotation that runs on\nto a big lazy line",
        "- an item\n\n  > a big quotation",
        "## A big heading",
        "A big heading\n=============",
        "Call `make it big` first.",
        "Call ``a `big` one`` first.",
        "```text\nsome words\n\nand big words\n```",
        "~~~~\n~~~\nbig words\n~~~~",
        "1. Run this:\n\n   ```\n   a big command\n   ```",
        "    indented big words",
        "total = big + small",
        "def grow(size):\n  return big",
        "x = 1  # a big comment",
        '"""\nA docstring of many words about a big thing.\n"""',
        "/* A comment of many words\n\nabout a big thing. */",
        "SELECT big FROM sizes",
        "pip install big",
        "See https://example.org/a/big?x=1 for more.",
        "Write to big@example.org for more.",
        "Open /usr/big/share or C:\\files now.",
        "Set the big_size option, or pass it along.",
        "Pass --big to the program and wait.",
        'Read [the guide](guide "a big title") first.',
        "Read [the guide][big guide] first.",
        '[guide]: <the big page> "title"',
        'This is <span title="a big one">a word</span> here.',
        "This is <code>a big word</code> here.",
        "<blockquote>\n\nA big claim.\n\n</blockquote>",
        "This is <!-- a big note --> here.",
        "Dear {{ big customer }}, thank you for the order.",
        "We know that $a big b$ holds for them all.",
        "We know that \\( a big b \\) holds for them all.",
        "$$\na big b\n$$",
        "\\begin{align}\nthe big one\n\\end{align}",
        "It holds whenever we have size > big in the first place.",
        "The rule is rather am-\nbig uous.",
    ],
)
def test_structure_is_locked_and_the_prose_around_it_is_not(part, line_end):
    text = f"{BEFORE}\n\n{part}\n\n{AFTER}".replace("\n", line_end)
    locked = lock_structure(text)
    assert not free(text, locked, "big")
    assert free(text, locked, "plain")
    assert free(text, locked, "ordinary")


@pytest.mark.parametrize(
    "text",
    [
        "It's the dogs' bowl, a big one, and the cats' too.",
        "In the '90s a big dog wasn't rare.",
        'She said "yes" to a big dog and "no" to a cat.',
        'A 5" nail, a big hammer and a 6" board.',
        "It costs $5 for a big one and $3 for the rest.",
        "- a list with **a big word** in it\n    - and more",
        "1. First item\n\n    A big paragraph that belongs to it.",
        "Read [the big guide](https://example.org) first.",
        "<p>This is a big paragraph.</p>",
        "# Title\nthis is big",
        'Type `"` and then a big word, and `"` again.',
    ],
)
def test_prose_that_looks_like_structure_stays_free(text):
    assert free(text, lock_structure(text), "big")


def test_facts_are_locked():
    text = (
        "Anna Large did not give two tablets of 5 mg to the big dog in New York last Tuesday, or ever daily."
    )
    locked = locks(text)
    for word in ("Large", "not", "two", "tablets", "mg", "New", "last", "Tuesday", "daily"):
        assert not free(text, locked, word), word
    assert free(text, locked, "big")


def test_a_sentence_in_another_language_is_locked():
    text = "This is a big house by the sea. Il est important pour nous de faire une pause dans la nuit."
    locked = locks(text)
    assert free(text, locked, "big")
    assert not free(text, locked, "important")


@pytest.mark.parametrize(
    "written", ["big deal", "BIG Deal", "big\r\n  deal", "big\u00a0deal", "**big** deal"]
)
def test_a_protected_phrase_is_found_however_it_is_written(written):
    text = f"we saw a bigger dealer, and then a {written} was made quickly"
    locked = locks(text, "Big  Deal", "deal was made", "c++ (")
    start = text.index(written)
    assert all(locked[start + 2 : text.index(" quickly")])
    assert free(text, locked, "bigger dealer")
    assert free(text, locked, "quickly")


@given(st.text("ab \n\r\"'`“”<>[](){}$\\#-*=.\ufeff\0\u2028", max_size=80))
def test_there_is_one_lock_for_each_character(text):
    assert len(lock_structure(text)) == len(text)
