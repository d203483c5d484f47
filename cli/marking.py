"""`wiremark generate` and `wiremark embed`."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import click

from ..service import Embed, Generate, Job, Row
from . import options
from .destination import Destination
from .following import run_job, show_json
from .output import cell, inert, note, write, write_text

CONTEXT = 36

profile_option = click.option(
    "--profile",
    metavar="NAME",
    help="Mark with this profile. Default: the default one, created on first use.",
)


def _outcome(row: Row) -> str:
    details = [f"z {cell(row.z_score)}, p {cell(row.p_value)}"] if row.z_score is not None else []
    if row.tokens is not None:
        details.append(f"{row.tokens} tokens, stopped by {row.finish_reason}, seed {row.seed}")
    elif row.text is not None:
        details.append(f"{len(row.edits)} edits")
    return f"{cell(row.id)}: {row.verdict} ({'; '.join([*details, *filter(None, [row.error])])})"


def _diff(row: Row) -> Iterator[str]:
    """A line for each edit, in its marked surroundings. The brackets say what the colours say."""
    text, shift = row.text or "", 0
    for edit in row.edits:
        start = edit.start + shift
        end, shift = start + len(edit.new), shift + len(edit.new) - (edit.end - edit.start)
        pieces = text[max(start - CONTEXT, 0) : start], edit.old, edit.new, text[end : end + CONTEXT]
        before, old, new, after = (inert(piece.replace("\r", "").replace("\n", " ")) for piece in pieces)
        change = click.style(f"[-{old}-]", "red") + click.style(f"{{+{new}+}}", "green")
        yield f"  {before:>{CONTEXT}}{change}{after}"


def _explained(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        yield row
        for line in _diff(row):
            click.echo(line, err=True)
        note(_outcome(row))


def show_texts(job: Job, rows: Iterable[Row]) -> None:
    for row in _explained(rows):
        if row.text is not None and job.done > 1:
            write([f"==> {cell(row.id)} <==\n"])
            write_text(row.text + "\n")
        elif row.text is not None:
            write_text(row.text + "\n" * (row.kind == "generate"))


@click.command()
@click.argument("prompt", required=False)
@click.option(
    "--input",
    "path",
    metavar="FILE",
    help="A table with a prompt or messages in each row, or - for standard input. A text file is one prompt.",
)
@profile_option
@click.option("--system", help="A system prompt, for a chat model.")
@click.option("--max-new-tokens", type=int, help="The most tokens to write. Default: 200.")
@click.option("--min-new-tokens", type=int, help="The text may not end sooner.")
@click.option("--seed", type=int, help="Fixes the text. Default: drawn and reported.")
@click.option("--stop", multiple=True, help="End the text before this string.")
@click.option("--temperature", type=float, help="0 always takes the likeliest token. Default: 1.")
@click.option("--top-k", type=int, help="Sample among this many tokens; 0 means all. Default: 50.")
@click.option("--top-p", type=float, help="Sample among the tokens that hold this probability. Default: 1.")
@options.reading
@options.no_wait
@options.idempotency_key
@options.as_json
def generate(
    prompt: str | None, path: str | None, no_wait: bool, key: str | None, as_json: bool, **spec: Any
) -> None:
    """Generate marked text from a quoted PROMPT, or from each prompt in a file."""
    if (prompt is None) == (path is None):
        raise click.UsageError("give either a PROMPT or --input FILE")
    if prompt is not None and not prompt.strip():
        raise click.UsageError("the prompt is empty")
    if prompt and os.path.isfile(prompt):
        note(f"note: the prompt is the words {prompt!r}; to read that file, write --input before it")
    inputs = prompt if prompt and prompt != "-" else options.files([path or "-"])
    generate = options.build(Generate, spec)
    run_job(options.client(), inputs, generate, no_wait, key, show_json if as_json else show_texts)


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@profile_option
@click.option("--protect", metavar="TERM", multiple=True, help="A word or phrase that is never edited.")
@click.option("--target-p", type=float, help="Stop editing each few hundred words at this p. Default: 1e-9.")
@click.option(
    "--output",
    type=click.Path(),
    help="A file for one text, a .jsonl file for rows, or a folder for files. "
    "It replaces any file but an input. Default: standard output.",
)
@click.option(
    "--in-place", is_flag=True, help="Overwrite the text and Markdown files with their marked texts."
)
@options.reading
@options.no_wait
@options.idempotency_key
@options.as_json
def embed(
    inputs: tuple[str, ...],
    output: str | None,
    in_place: bool,
    no_wait: bool,
    key: str | None,
    as_json: bool,
    **spec: Any,
) -> None:
    """Mark existing text in files, folders or standard input (-), and show the edits."""
    if sum(map(bool, (output, in_place, no_wait))) > 1:
        raise click.UsageError("give only one of --output, --in-place and --no-wait")
    embed, files = options.build(Embed, spec), options.files(inputs)
    destination = Destination(inputs, output, embed.read) if output or in_place else None

    def show(job: Job, rows: Iterable[Row]) -> None:
        rows = destination.saving(job, rows) if destination else rows
        if as_json:
            show_json(job, rows)
        elif destination:
            for _ in _explained(rows):
                pass
        else:
            show_texts(job, rows)

    run_job(options.client(), files, embed, no_wait, key, show)
