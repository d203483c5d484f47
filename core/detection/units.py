"""A text's scored units with their colours, for people to look at."""

from typing import Literal, NamedTuple

import numpy as np

from ..arrays import join, previous_occurrences
from ..canonical import canonical
from ..scheme import Colouring, Reader


class Unit(NamedTuple):
    start: int
    end: int
    colour: Literal["green", "red", "repeat"]
    """A repeat was counted where it first occurred."""


def coloured_units(reader: Reader, colouring: Colouring, text: str) -> list[Unit]:
    """In characters of the text as given. Units that share a character overlap."""
    form = canonical(text)
    units, bounds = join(reader.read([form.text]))
    if not len(units.ids):
        return []
    colours = np.where(colouring.green(units), "green", "red").astype(object)
    colours[previous_occurrences(units.ids, bounds) >= 0] = "repeat"
    places = reader.locate(form.text).tolist()
    return [Unit(*form.original(*place), colour) for place, colour in zip(places, colours, strict=True)]
