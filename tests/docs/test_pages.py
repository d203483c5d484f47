import re
import runpy
import shlex
from contextlib import suppress
from importlib.util import find_spec
from itertools import pairwise, takewhile
from urllib.parse import unquote, urlsplit

import click
import pytest

from manual import PAGES, ROOT, blocks, each_page, inline, tokens
from wiremark.cli.main import main

REFERENCES = runpy.run_path(str(ROOT / "docs/references.py"))


def test_the_references_are_fresh():
    for path, text in REFERENCES["pages"]().items():
        assert path.read_text("utf-8") == text, "run `make references`"


def test_every_command_and_option_has_help():
    for context in REFERENCES["commands"](click.Context(main, info_name="wiremark")):
        options = [each for each in context.command.params if isinstance(each, click.Option)]
        assert all(each.help for each in [context.command, *options]), context.command_path


def test_every_setting_that_is_read_or_named_is_in_the_reference():
    sources = [path for name in ("api", "cli", "core", "service") for path in (ROOT / name).rglob("*.py")]

    def named(*paths):
        return {name for path in paths for name in re.findall(r"WIREMARK_[A-Z_]+", path.read_text("utf-8"))}

    assert named(*sources, *PAGES) == named(ROOT / "docs/settings.md")


def links(page):
    for token in inline(page):
        if token.type in ("link_open", "image"):
            url = urlsplit(token.attrs.get("href") or token.attrs["src"])
            if not url.scheme:
                yield (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def anchors(page):
    """As GitHub makes them."""
    headings = [text.content for mark, text in pairwise(tokens(page)) if mark.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


def wiremark_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if re.search(r"(?<![\w/.-])wiremark ", line):
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words = list(lexer)
            for at in (at for at, word in enumerate(words) if word == "wiremark"):
                yield list(takewhile(lambda word: word.strip("();<>|&"), words[at + 1 :]))


def parse(words):
    command = main
    while isinstance(command, click.Group) and words:
        assert words[0] in command.commands, words
        command, words = command.commands[words[0]], words[1:]
    if not isinstance(command, click.Group):
        command.make_context(command.name, words)


@pytest.fixture
def any_file(monkeypatch):
    for kind in (click.Path, click.File):
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: value)


@each_page
def test_commands_and_modules_exist(page, any_file):
    for block in blocks(page):
        assert block.language in ("sh", "python", "sql", "json", "text"), f"line {block.line}"
        if block.language == "python":
            compile(block.code, page.name, "exec")
        for words in wiremark_commands(block.code) if block.language == "sh" else ():
            parse(words)
    for token in inline(page):
        for words in wiremark_commands(token.content) if token.type == "code_inline" else ():
            with suppress(click.MissingParameter):  # Prose often names a command alone.
                parse(words)
    for module in re.findall(r"-m (wiremark(?:\.[a-z_]+)+)", page.read_text("utf-8")):
        assert find_spec(module), module


@pytest.mark.parametrize("line", ["wiremark job lst", "a && wiremark detect x --alfa 1", "wiremark worker"])
def test_a_wrong_command_is_noticed(line):
    [words] = wiremark_commands(line)
    with pytest.raises((AssertionError, click.UsageError)):
        parse(words)
