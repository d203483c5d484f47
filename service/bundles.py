"""A job's input is stored as encrypted bundles of parts, and a chunk is a range of positions in one bundle.

A position packs (bundle, part, item) into one integer, so that items sort in input order without anyone
having counted those before them.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, insert, select
from sqlalchemy.exc import NoResultFound

from ..core.documents import Part
from ..core.documents.limits import PART_BYTES, PART_ROWS
from ..db.chunks import Cut
from ..db.schema import inputs
from .store import Store

ITEM_BITS, PART_BITS = 20, 10
BUNDLE_BITS = ITEM_BITS + PART_BITS
# Opening a file costs about as much as scanning this many bytes.
FILE_COST = PART_BYTES >> 8
# A database copies a value several times, and keeps one copy for each connection.
PIECE_BYTES = 4 * PART_BYTES
HEAD = struct.Struct("<IQ")


class Entry(NamedTuple):
    part: Part
    file: int = 0
    """In an audit, the version of the corpus file that the part comes from."""


def _cost(part: Part) -> int:
    return max(part.size, FILE_COST)


def bundled(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    bundle: list[Entry] = []
    size = items = 0
    for entry in entries:
        if bundle and (size + _cost(entry.part) > PART_BYTES or items + entry.part.count > PART_ROWS):
            yield bundle
            bundle, size, items = [], 0, 0
        bundle.append(entry)
        size, items = size + _cost(entry.part), items + entry.part.count
        if size >= PART_BYTES:  # Now, or the next file would be in memory beside this one.
            yield bundle
            bundle, size, items = [], 0, 0
    if bundle:
        yield bundle


def _label(job: str, number: int, piece: int, pieces: int) -> str:
    return f"piece {piece + 1} of {pieces} of input {number} of job {job}"


def seal(store: Store, job: str, number: int, bundle: Sequence[Entry]) -> list[bytes]:
    dumps = ((part.dump(), file) for part, file in bundle)
    data = b"".join(piece for dump, file in dumps for piece in (HEAD.pack(len(dump), file), dump))
    vault, starts = store.vault, range(0, len(data), PIECE_BYTES)
    return [
        vault.seal(data[at : at + PIECE_BYTES], _label(job, number, piece, len(starts)))
        for piece, at in enumerate(starts)
    ]


def save(connection: Connection, job: str, number: int, sealed: Sequence[bytes]) -> None:
    for piece, value in enumerate(sealed):
        connection.execute(insert(inputs), {"job": job, "number": number, "piece": piece, "sealed": value})


def _open(store: Store, job: str, number: int) -> bytes:
    query = select(inputs.c.sealed).filter_by(job=job, number=number).order_by(inputs.c.piece)
    with store.db.read() as connection:
        sealed = connection.scalars(query).all()
    if not sealed:
        raise NoResultFound(f"job {job} has no input {number}")
    vault = store.vault
    return b"".join(
        vault.open(value, _label(job, number, piece, len(sealed))) for piece, value in enumerate(sealed)
    )


def placed(number: int, bundle: Iterable[Entry]) -> list[tuple[int, Entry]]:
    """Each entry with the position of its first item."""
    return [(number << BUNDLE_BITS | index << ITEM_BITS, entry) for index, entry in enumerate(bundle)]


def load(store: Store, job: str, start: int, stop: int) -> list[tuple[int, Entry]]:
    """The placed entries that have items from `start` to `stop`."""
    number = start >> BUNDLE_BITS
    data, at, bundle = _open(store, job, number), 0, []
    while at < len(data):
        length, file = HEAD.unpack_from(data, at)
        at += HEAD.size + length
        bundle.append(Entry(Part.load(data[at - length : at]), file))
    return [
        (first, entry) for first, entry in placed(number, bundle) if start - (1 << ITEM_BITS) < first < stop
    ]


def cut(entries: Sequence[tuple[int, Entry]], start: int, stop: int, pieces: int) -> list[Cut]:
    """Cover `start` to `stop` with up to `pieces` ranges of about as many items."""
    positions = [
        position
        for first, entry in entries
        for position in range(max(first, start), min(first + entry.part.count, stop))
    ]
    size = -(-len(positions) // pieces) or 1
    starts = [start, *positions[size::size]]
    return [
        Cut(begin, end, min(size, len(positions) - index * size))
        for index, (begin, end) in enumerate(zip(starts, [*starts[1:], stop], strict=True))
    ]
