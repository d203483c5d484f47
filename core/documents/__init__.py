"""Reading users' files: `walk` finds them, `plan` cuts them into parts, and `read` gives their text."""

from .items import Document, Unread, storable
from .options import ReadOptions
from .part import Part
from .planning import plan, plan_documents, plan_stream, replan
from .reading import needs_parser, read
from .walking import File, walk

__all__ = [
    "Document",
    "File",
    "Part",
    "ReadOptions",
    "Unread",
    "needs_parser",
    "plan",
    "plan_documents",
    "plan_stream",
    "read",
    "replan",
    "storable",
    "walk",
]
