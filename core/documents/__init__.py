"""Reading users' files: `walk` finds them, `plan` cuts them into parts, and `read` gives their text."""

from .items import Document, Unread, storable
from .options import ReadOptions
from .part import Part
from .planning import plan, plan_documents, plan_stream
from .reading import read
from .walking import File, walk

__all__ = [
    "Document",
    "File",
    "Part",
    "ReadOptions",
    "Unread",
    "plan",
    "plan_documents",
    "plan_stream",
    "read",
    "storable",
    "walk",
]
