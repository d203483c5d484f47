"""The pages of the manual, and what they hold."""

import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    language: str
    code: str
    line: int
    runs: bool


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def blocks(page):
    return [
        Block(token.info, token.content, token.map[0] + 1, not re.match(r"<!-- not run: \S", before.content))
        for before, token in pairwise(tokens(page))
        if token.type in ("fence", "code_block")
    ]
