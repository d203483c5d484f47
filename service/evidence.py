"""One item up close: its result, its text, and the colour of each unit."""

import threading
from collections.abc import Collection, Hashable, Sequence

import orjson
from pydantic import Field
from sqlalchemy import Connection, select, text

from ..core.detection.units import Unit, coloured_units
from ..core.errors import WiremarkError
from ..core.scheme import Reader, get_scheme
from ..db import results, schema
from ..db.database import Record
from . import profiles
from .jobs import Paging, get_results, visible
from .operation import Caller, Model, Name, NotFound, Options, Role, Time, operation
from .originals import find_text
from .rows import Kind, Row
from .store import Store

PIECE_CHARACTERS = 20_000
LEAD_IN = 300
# How much text around a piece is read with it, so that its first units have their context and repeats show.
BEFORE, AFTER = 100_000, 1000

_readers: dict[Hashable, Reader] = {}
_reading = threading.Lock()  # Readers remember words, and are not made for threads.


class Origin(Model):
    """The job that generated or embedded exactly this text."""

    job: str
    kind: Kind
    id: str
    profile: str | None
    caller: str
    time: Time


class View(Options):
    start: int | None = Field(default=None, ge=0)
    """The first of the 20,000 characters to return. Without it, they reach the first marked passage."""
    units: Name | None = None
    """A profile whose units to colour. Role: auditor."""


class Evidence(Model):
    row: Row
    origin: Origin | None
    """For an auditor, in a scan."""
    text: str | None
    start: int
    length: int
    """Of the whole text, in characters."""
    missing: str | None
    """Why there is no text."""
    units: list[Unit]
    """With offsets into the whole text."""


def origins(connection: Connection, hashes: Collection[str]) -> dict[str, Origin]:
    """For each hash, the earliest job that made that text. One that handed it back unchanged did not."""
    table = schema.results
    columns = table.c["sha256", "job", "kind", "profile", "caller", "detail", "created", "document"]
    # The condition on `kind` is spelled as in the index, or SQLite won't use that.
    found = connection.execute(select(*columns).where(text("kind <> 'detect'"), table.c.sha256.in_(hashes)))
    return {
        row.sha256: Origin(id=row.document, time=row.created, **row._asdict())
        for row in sorted(found, key=lambda row: -row.created)
        if "error" not in orjson.loads(row.detail or "{}")
    }


def stored_item(connection: Connection, job: str, position: int) -> Record:
    found: Sequence[Record] = results.of_job(connection, job, position, position + 1, 1)
    if not found:
        raise NotFound(f"job {job} has no result at position {position}")
    return found[0]


def item_row(caller: Caller, job: str, position: int) -> Row:
    found = get_results(caller, job, Paging(cursor=str(position), limit=1)).rows
    if not found or found[0].position != position:
        raise NotFound(
            f"job {job} has no result at position {position}, or is still working on earlier items"
        )
    return found[0]


def _units(store: Store, name: str, whole: str, start: int, stop: int) -> list[Unit]:
    profile = profiles.load(store, name)
    scheme, offset = get_scheme(profile.scheme), max(start - BEFORE, 0)
    with _reading:
        if (identity := scheme.reader_id(profile)) not in _readers:
            _readers[identity] = scheme.reader(profile)
        found = coloured_units(_readers[identity], scheme.colouring(profile), whole[offset : stop + AFTER])
    moved = (Unit(unit.start + offset, unit.end + offset, unit.colour) for unit in found)
    return [unit for unit in moved if unit.end > start and unit.start < stop]


def _opening(row: Row) -> int:
    first = row.spans[0].start if row.spans else 0
    return first - LEAD_IN if first > PIECE_CHARACTERS - 2 * LEAD_IN else 0


@operation("GET", "/jobs/{job}/items/{position}", Role.SUBMITTER)
def get_evidence(caller: Caller, job: str, position: str, view: View) -> Evidence:
    """An item's result with a piece of its text, if that is still stored or its file is unchanged."""
    if view.units:
        caller.require(Role.AUDITOR, "seeing green and red units")
    if not position.isdecimal() or len(position) > 18:
        raise NotFound(f"{position!r} is not a position; give the `position` of a result")
    row = item_row(caller, job, int(position))
    with caller.store.db.read() as connection:
        stored_job, result = visible(caller, connection, job), stored_item(connection, job, row.position)
        traced = row.kind == "detect" and row.sha256 and caller.has(Role.AUDITOR)
        origin = origins(connection, [result.sha256]).get(result.sha256) if traced else None
    if view.units and view.units not in stored_job.profiles:
        raise NotFound(f"job {job} did not use a profile named {view.units!r}")
    try:
        whole = find_text(caller.store, stored_job, result)
    except WiremarkError as error:
        return Evidence(row=row, origin=origin, text=None, start=0, length=0, missing=str(error), units=[])
    start = min(_opening(row) if view.start is None else view.start, len(whole))
    stop = start + PIECE_CHARACTERS
    units = _units(caller.store, view.units, whole, start, stop) if view.units else []
    return Evidence(
        row=row,
        origin=origin,
        text=whole[start:stop],
        start=start,
        length=len(whole),
        missing=None,
        units=units,
    )
