"""The canonical form: what is left of a text however it was copied. It is part of every mark's format."""

import re
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

# Characters are listed, never taken from Unicode's categories, which change between its versions.
_SPACES = dict.fromkeys("\t\n\v\f\r\x1c\x1d\x1e\x1f\x85\u1680\u2028\u2029", " ")
_JOINERS = "\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef"
_HIDDEN = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\ufffe\uffff"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# The joiners of emoji and of Persian or Indic words hide nothing.
_INNOCENT = re.compile(f"(?<=[\u0600-\u1fff\u2190-\u2bff\U0001f000-\U0001faff])[{_JOINERS}]{{1,2}}")
_PUNCTUATION = {
    **dict.fromkeys("‘’‚‛ʼ", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict.fromkeys("‐‒–−", "-"),
    **dict.fromkeys("—―", "--"),
}
_COMMONEST = {
    character: unicodedata.normalize("NFKC", character) for character in "\xa0\u3000…ﬁﬂ，：；！？（）"
}

_FOREIGN = "АВЕКМНОРСТХУЅІЈԚԜаеорсухѕіјһԁԛԝӏΑΒΕΖΗΙΚΜΝΟΡΤΥΧοϳαικνρυɑɡհոսօ"
_AS_LATIN = str.maketrans(_FOREIGN, "ABEKMHOPCTXYSIJQWaeopcyxsijhdqwlABEZHIKMNOPTYXojaikvpuaghnuo")
_LATIN = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f"
_LOOKALIKE = re.compile(f"[{_FOREIGN}]")
_MIXED = re.compile(f"[{_LATIN}][{_FOREIGN}]|[{_FOREIGN}][{_LATIN}]")
_SYMBOL = re.compile(f"(?<![{_LATIN}])[αικνρυɑɡ]|[αικνρυɑɡ](?![{_LATIN}])")
_SCRIPTS = "ɑɡ\u0370-\u058f\u1f00-\u1fff"
_WORD = re.compile(f"(?<![{_LATIN}])[{_LATIN}]*+[{_SCRIPTS}][{_LATIN}{_SCRIPTS}]*")
_DISGUISABLE = re.compile(f"[{_LATIN}{_FOREIGN}]+")

_UNUSUAL = re.compile(r"[^ -~\n]")
_FOLDABLE = re.compile(r"[^\x00-\x7f\u4e00-\u9fff]+")
# Every accent is in these ranges. NFKC takes quadratic time over a pile of them, so piles are cut.
_PILE = re.compile(
    "([\u0300-\u036f\u0483-\u0489\u0591-\u10ff\u135d-\u1dff\u20d0-\u2dff\u302a-\u302f\u3099\u309a\ua66f-\uabff"
    "\ufb1e\ufe20-\ufe2f\uff9e\uff9f\U00010000-\U0001efff]{256})"
)
_GAP = re.compile(f"\\A[ {''.join(_SPACES)}]+|[ {''.join(_SPACES)}]{{2,}}")
_SLICE = 50_000

Change = tuple[int, int, int]
"""The start and end of a piece of text, and the length of what replaces it."""


class _Offsets:
    """Maps a span back through one step's changes. A span that cuts a change grows to cover it."""

    def __init__(self, changes: Iterator[Change]) -> None:
        self.old_starts, self.old_ends, self.new_starts, self.new_ends = (array("q", [0]) for _ in range(4))
        for start, end, length in changes:
            self.new_starts.append(self.new_ends[-1] + start - self.old_ends[-1])
            self.new_ends.append(self.new_starts[-1] + length)
            self.old_starts.append(start)
            self.old_ends.append(end)

    def back(self, start: int, end: int) -> tuple[int, int]:
        first = bisect_right(self.new_starts, start) - 1
        past = start - self.new_ends[first]
        old_start = self.old_starts[first] if past < 0 else self.old_ends[first] + past
        if end <= start:
            return old_start, old_start
        last = bisect_left(self.new_starts, end) - 1
        return old_start, self.old_ends[last] + max(0, end - self.new_ends[last])


@dataclass(slots=True)
class Canonical:
    text: str
    hidden: int
    """How many invisible characters were taken out."""
    lookalikes: int
    """How many look-alike letters inside Latin words were read as Latin."""
    _source: str = field(repr=False)
    _steps: list[_Offsets] | None = field(default=None, repr=False, compare=False)

    def original(self, start: int, end: int) -> tuple[int, int]:
        """The characters of the given text that became `self.text[start:end]`."""
        if self._steps is None:
            self._steps = _trace(self._source)
        for step in self._steps:
            start, end = step.back(start, end)
        return start, end


def canonical(text: str) -> Canonical:
    """Drop invisible characters, apply NFKC, straighten punctuation, undo look-alikes, and single-space."""
    hidden = lookalikes = 0
    parts, mixed = [], False
    # Slice by slice, so that one odd character doesn't send all of a long text down the slow paths.
    for part in slices(text.removeprefix("\ufeff"), _SLICE):
        if unusual := "".join(_UNUSUAL.findall(part)):
            if _HIDDEN.search(unusual):
                hidden += _HIDDEN.subn("", _INNOCENT.sub("", part))[1]
                part = _HIDDEN.sub("", part)
            if not unusual.isascii():
                part = _fold(part)
                mixed = mixed or bool(not part.isascii() and _LOOKALIKE.search(part) and _MIXED.search(part))
            part = _replace(part, _SPACES)
        part = part.replace("\n", " ")
        while "  " in part:
            part = part.replace("  ", " ")
        parts.append(part.strip(" "))
    plain = " ".join(filter(None, parts))
    if mixed:
        plain, lookalikes = _unmask(plain)
    return Canonical(plain, hidden, lookalikes, text)


def slices(text: str, size: int) -> Iterator[str]:
    """The text cut at the first space after every `size` characters, without those spaces."""
    start = 0
    while (end := text.find(" ", start + size)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]


def _fold(text: str) -> str:
    """NFKC as Unicode 14 has it. Unicode never changes how a character normalises once it is assigned."""
    if not unicodedata.is_normalized("NFKC", text):
        # NFKC is slow, so its commonest changes are made first, and it sees only lines that need more.
        text = "\n".join(
            line if unicodedata.is_normalized("NFKC", line) else _assigned().sub(_normalise, line)
            for line in _replace(text, _COMMONEST).split("\n")
        )
    return _replace(text, _PUNCTUATION)


def _replace(text: str, table: dict[str, str]) -> str:
    for old, new in table.items():
        if old in text:
            text = text.replace(old, new)
    return text


def _normalise(run: re.Match[str]) -> str:
    return "".join(unicodedata.normalize("NFKC", piece) for piece in _PILE.split(run[0]))


@cache
def _assigned() -> re.Pattern[str]:
    ranges = (files(__package__) / "data/unicode14.txt").read_text().split()
    pairs = ("-".join(f"\\U{point:0>8}" for point in span.split("-")) for span in ranges)
    return re.compile(f"[{''.join(pairs)}]+")


def _unmask(text: str) -> tuple[str, int]:
    """Read look-alikes as Latin in words with Latin letters, and in words of look-alikes among those."""
    count = 0
    among_latin = all(_DISGUISABLE.fullmatch(match[0]) for match in _WORD.finditer(text))

    def word(match: re.Match[str]) -> str:
        nonlocal count, among_latin
        letters = match[0]
        if not _DISGUISABLE.fullmatch(letters):
            among_latin = False
            return letters
        if _MIXED.search(letters):
            among_latin = True
        elif not among_latin:
            return letters
        # A Greek letter at the edge of a word, as in TNFα, is more likely a symbol than a disguise.
        count += len(_LOOKALIKE.findall(_SYMBOL.sub("", letters)))
        return letters.translate(_AS_LATIN)

    return _WORD.sub(word, text), count


def _trace(source: str) -> list[_Offsets]:
    """The steps of `canonical` that change lengths, last step first."""
    visible = _HIDDEN.sub("", source)
    return [
        _Offsets(_matches(_GAP, _fold(visible), lambda match: int(match.start() > 0))),
        _Offsets(_folds(visible)),
        _Offsets(_matches(_HIDDEN, source, lambda _: 0)),
    ]


def _matches(pattern: re.Pattern[str], text: str, length: Callable[[re.Match[str]], int]) -> Iterator[Change]:
    return ((*match.span(), length(match)) for match in pattern.finditer(text))


def _folds(text: str) -> Iterator[Change]:
    """Cut where characters normalise apart, and give the pieces whose length changes."""
    for run in () if text.isascii() else _FOLDABLE.finditer(text):
        start = max(run.start() - 1, 0)  # an accent may belong to the letter before
        if _fold(piece := text[start : run.end()]) == piece:
            continue
        for end in range(start + 1, run.end() + 1):
            if end < run.end() and (_is_accent(text[end]) or _compose(text[start:end], text[end])):
                continue
            if (length := len(_fold(text[start:end]))) != end - start:
                yield start, end, length
            start = end


def _is_accent(character: str) -> bool:
    return unicodedata.combining(unicodedata.normalize("NFKD", character)[0]) > 0


def _compose(piece: str, character: str) -> bool:
    return _fold(piece + character) != _fold(piece) + _fold(character)
