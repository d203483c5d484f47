"""Writes cli.md and settings.md from the commands and settings themselves."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from pydantic import BaseModel

from wiremark.cli.main import main
from wiremark.evaluation import settings as evaluation
from wiremark.service.settings import PREFIX, Settings

NOTICE = "<!-- Written by `make references`. Change the help text or the setting's description instead. -->"
SHARED_BY = 4
"""An option that this many commands have is described once."""

READ_ELSEWHERE = {
    "PASSPHRASE": "The passphrase of `profile export` and `profile import`.",
    "SPACY_MODEL": "A folder with [the spaCy pipeline](dependency.md#the-spacy-pipeline).",
    "REWRITER_KEY": "The key of an evaluation's `rewriter_url`.",
}


def table(columns: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = list(columns)
    lines = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (head, *rows))
    return "\n".join([next(lines), "|---" * len(head) + "|", *lines])


def commands(context: click.Context) -> Iterator[click.Context]:
    """Each group, and then its commands."""
    if isinstance(context.command, click.Group):
        for name, command in context.command.commands.items():
            yield (inner := click.Context(command, context, name))
            yield from commands(inner)


def options(context: click.Context) -> list[tuple[str, str]]:
    rows = []
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            rows.append((f"`{record[0]}`" + "…" * option.multiple, " ".join(record[1].split())))
    return rows


def prose(command: click.Command) -> str:
    return inspect.cleandoc(command.help or "")


def cli_page() -> Iterator[str]:
    every = list(commands(click.Context(main, info_name="wiremark")))
    uses = Counter(option for context in every for option in options(context))
    shared = [option for option, count in uses.items() if count >= SHARED_BY]
    yield from ("# Commands", NOTICE, prose(main))
    yield "Several commands share these options. An option followed by … can be repeated."
    yield table(("Option", "Meaning"), shared)
    for context in every:
        command, path = context.command, context.command_path.removeprefix("wiremark ")
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        heading = " ".join([path, *(each.make_metavar(context) for each in arguments)])
        yield f"{'##' + '#' * path.count(' ')} `{heading}`"
        also = [name.split()[0].strip("`") for name, help in options(context) if (name, help) in shared]
        yield prose(command) + (f" Takes {', '.join(f'`{name}`' for name in also)}." if also else "")
        if own := [option for option in options(context) if option not in shared]:
            yield table(("Option", "Meaning"), own)


def fields(model: type[BaseModel]) -> Iterator[tuple[str, str, str]]:
    for name, field in model.model_fields.items():
        default = ",".join(map(str, field.default)) if isinstance(field.default, list) else field.default
        yield name, "" if default is None else f"`{default}`", field.description or ""


def settings_page() -> Iterator[str]:
    rows = [(f"`{PREFIX}{name.upper()}`", *rest) for name, *rest in fields(Settings)]
    rows += [(f"`{PREFIX}{name}`", "", meaning) for name, meaning in READ_ELSEWHERE.items()]
    yield from ("# Settings", NOTICE)
    yield "Settings are environment variables, and an empty one counts as unset."
    yield table(("Setting", "Default", "Meaning"), rows)
    yield "How text is marked is set for each [profile](profiles.md)."
    shared = list(fields(evaluation.Settings))
    for title, model in (
        ("Both evaluations", evaluation.Settings),
        ("`evaluate generation`", evaluation.GenerationSettings),
        ("`evaluate posthoc`", evaluation.PosthocSettings),
    ):
        own = (row for row in fields(model) if model is evaluation.Settings or row not in shared)
        yield from (
            f"## {title}",
            table(("`--set`", "Default", "Meaning"), ((f"`{n}`", *r) for n, *r in own)),
        )


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    made = {"cli.md": cli_page(), "settings.md": settings_page()}
    return {folder / name: "\n\n".join(blocks) + "\n" for name, blocks in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
