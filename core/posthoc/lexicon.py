"""The lexicon: sets of words that can stand for each other, read from the text files under data/.

A line is `member = member [:forms] [limits] [; guards]`, and data/README.md explains each part. All before
the semicolon decides what the detector reads, so it is part of a mark's format and pinned by `digest`.
The guards only hold the marker back, and may change in any release.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

VERSION = 1
KINDS = ("phrase", "adverb", "adjective", "noun", "verb")
FORMS = {
    "sg": ["sg"],
    "pl": ["pl"],
    "base": ["base"],
    "s": ["s"],
    "ed": ["past", "participle"],
    "ing": ["ing"],
}
_ALL_FORMS = {"noun": "sg,pl", "verb": "base,s,ed,ing"}
_OPTION = re.compile(r" (?=[:<>&])")


class Limits(NamedTuple):
    """Each is a list of words, classes and shapes, joined by "|". An empty one is no limit."""

    after: str
    not_after: str
    before: str
    not_before: str
    near: str
    not_near: str


class Entry(NamedTuple):
    kind: str
    members: tuple[str, ...]
    is_double: bool
    """Choosing among four members that are all equals is choosing twice between two."""
    slots: tuple[str, ...]
    limits: Limits
    guards: str


class Form(NamedTuple):
    """One spelling of one member, in lower case, with a space between tokens."""

    text: str
    entry: Entry
    member: int
    slot: str


@dataclass(frozen=True, eq=False)
class Lexicon:
    entries: list[Entry]
    classes: dict[str, str]
    irregular: dict[str, list[str]]
    digest: str

    def forms(self) -> Iterator[Form]:
        """In order of precedence: where two with one spelling pass their limits, the first is read."""
        for entry in self.entries:
            for member, words in enumerate(entry.members):
                spellings = {self.inflect(words, slot): slot for slot in reversed(entry.slots)}
                for text, slot in spellings.items():
                    yield Form(text, entry, member, slot)

    def inflect(self, member: str, slot: str) -> str:
        if slot in ("sg", "base"):
            return member
        if slot == "pl":
            return _with_s(member)
        verb, space, rest = member.partition(" ")
        return self._conjugate(verb, slot) + space + rest

    def _conjugate(self, verb: str, slot: str) -> str:
        if slot == "s":
            return "has" if verb == "have" else _with_s(verb)
        listed = self.irregular.get(verb, [])[("past", "participle", "ing").index(slot) :]
        if listed:
            return listed[0]
        if slot == "ing":
            return (verb if verb.endswith("ee") else verb.removesuffix("e")) + "ing"
        return verb[:-1] + "ied" if _ends_in_consonant_y(verb) else verb.removesuffix("e") + "ed"


def _ends_in_consonant_y(word: str) -> bool:
    return word[-1] == "y" and word[-2] not in "aeiou"


def _with_s(word: str) -> str:
    if _ends_in_consonant_y(word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh", "go")) else "s")


def data_lines(path: str) -> list[str]:
    text = (files(__package__) / "data" / path).read_text("utf-8")
    return [" ".join(line.split()) for line in text.splitlines() if line and not line.startswith("#")]


def parse_entry(kind: str, line: str) -> Entry:
    pinned, _, guards = line.partition(" ;")
    members, *options = _OPTION.split(pinned)
    parts = {":": _ALL_FORMS.get(kind, "base"), "<": "", "<!": "", ">": "", ">!": "", "&": "", "&!": ""}
    for option in options:
        sign = 2 if option[1] == "!" else 1
        parts[option[:sign]] = option[sign:]
    forms, *limits = parts.values()
    slots = tuple(slot for name in forms.split(",") for slot in FORMS[name])
    return Entry(kind, tuple(re.split(" ==? ", members)), " == " in members, slots, Limits(*limits), guards)


@cache
def load_lexicon(version: int = VERSION) -> Lexicon:
    sets = [(kind, line) for kind in KINDS for line in data_lines(f"lexicon-{version}/{kind}s.txt")]
    classes = data_lines(f"lexicon-{version}/classes.txt")
    irregular = data_lines(f"lexicon-{version}/irregular.txt")
    pinned = [*(f"{kind} {line.partition(' ;')[0]}" for kind, line in sets), *classes, *irregular]
    return Lexicon(
        [parse_entry(kind, line) for kind, line in sets],
        {f"@{name}": words for name, words in map(str.split, classes)},
        {verb: forms for verb, *forms in map(str.split, irregular)},
        sha256("\n".join(pinned).encode()).hexdigest()[:16],
    )
