"""Cutting a text into labelled pieces, which a template escapes and styles."""

from collections.abc import Iterable, Sequence

from ...core.posthoc.request import Edit

Piece = tuple[str, str]
"""A label, empty for plain text, and the characters."""


def labelled(text: str, offset: int, ranges: Iterable[tuple[int, int, str]]) -> list[Piece]:
    """`text` begins at `offset` of what the ranges count in. Of overlapping ranges, the first wins."""
    pieces, at = [], 0
    for start, end, label in sorted(ranges):
        start, end = max(start - offset, at), min(end - offset, len(text))
        if start < end:
            pieces += [("", text[at:start]), (label, text[start:end])]
            at = end
    return [piece for piece in (*pieces, ("", text[at:])) if piece[1]]


def diff(marked: str, edits: Sequence[Edit]) -> list[Piece]:
    """The edits count in the original, which need not be stored: each one shifts those after it."""
    pieces, at, shift = [], 0, 0
    for edit in edits:
        start = edit.start + shift
        pieces += [("", marked[at:start]), ("old", edit.old), ("new", edit.new)]
        at, shift = start + len(edit.new), shift + len(edit.new) - len(edit.old)
    return [piece for piece in (*pieces, ("", marked[at:])) if piece[1]]
