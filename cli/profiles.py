"""`wiremark profile`."""

import codecs
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, TextIO

import click
from pydantic import SecretStr, ValidationError

from ..core.calibration import sample
from ..core.documents import Document, ReadOptions, read
from ..core.errors import WiremarkError
from ..core.scheme import SCHEMES
from ..service import NewProfile, Passphrase, ProfileFile, ProfileImport, Tuning, inputs
from ..service.profiles import ProfileInfo
from . import options
from .output import listing, note, table

model_option = click.option("--model", help="A Hugging Face model's name, or a folder.")
set_option = click.option(
    "--set", "pairs", metavar="KEY=VALUE", multiple=True, help="A setting of the scheme."
)


def _show(found: Iterable[ProfileInfo], as_json: bool) -> None:
    if as_json:
        listing(found, True, ())
        return
    lines = ([p.name, p.scheme, p.state, p.default_for, p.settings.get("model"), p.created] for p in found)
    table(("name", "scheme", "state", "default_for", "model", "created"), lines, "No profiles yet.")


def _calibration_texts(paths: Sequence[str], how: ReadOptions) -> list[str]:
    """Sampled here, so that no more travels to a server than it will read."""
    unread = []

    def texts() -> Iterator[str]:
        for part in inputs.parts(options.files(paths), how, carry=False):
            for item in read(part, how):
                if isinstance(item, Document):
                    yield item.text
                else:
                    unread.append(f"{item.id}: {item.reason}")

    found = sample(texts())
    if paths and not found:
        cause = unread[0] if unread else "give files or folders that hold documents"
        raise WiremarkError(f"--calibrate-on found no text; {cause}")
    if unread:
        note(f"{len(unread):,} inputs were not used for calibration, such as {unread[0]}")
    return found


@click.group()
def profile() -> None:
    """Manage profiles: a scheme, a secret key and the settings to mark with."""


@profile.command()
@options.name
@click.option(
    "--scheme",
    required=True,
    type=click.Choice(list(SCHEMES), case_sensitive=False),
    help="ssgw and kgw mark while generating; synonym and dependency mark existing text.",
)
@model_option
@click.option("--preset", help="For ssgw: default, or paper for the method as printed.")
@set_option
@click.option(
    "--calibrate-on", metavar="PATH", multiple=True, help="Unmarked documents like those you will scan."
)
@options.reading
@options.as_json
def create(
    name: str,
    scheme: str,
    model: str | None,
    preset: str | None,
    pairs: tuple[str, ...],
    calibrate_on: tuple[str, ...],
    read: ReadOptions,
    as_json: bool,
) -> None:
    """Create a profile with a new key."""
    settings, texts = options.settings(pairs, model), _calibration_texts(calibrate_on, read)
    new = NewProfile(name=name, scheme=scheme, preset=preset, settings=settings, calibrate_on=texts)
    _show([options.client().create_profile(new)], as_json)


@profile.command("list")
@options.as_json
def list_profiles(as_json: bool) -> None:
    """List the profiles. With --json, their settings too."""
    _show(options.client().list_profiles(), as_json)


@profile.command("set")
@options.name
@click.argument("assignments", metavar="[KEY=VALUE]...", nargs=-1)
@model_option
@set_option
@options.as_json
def tune(
    name: str, assignments: tuple[str, ...], model: str | None, pairs: tuple[str, ...], as_json: bool
) -> None:
    """Change how a profile marks. What it has marked stays detectable."""
    if not (settings := options.settings(assignments + pairs, model)):
        raise click.UsageError(
            "give at least one KEY=VALUE; `wiremark profile list --json` shows the settings"
        )
    _show([options.client().tune_profile(name, Tuning(settings=settings))], as_json)


@profile.command()
@options.name
@options.as_json
def default(name: str, as_json: bool) -> None:
    """Use a profile for the generate or embed jobs that name none."""
    _show([options.client().make_default_profile(name)], as_json)


@profile.command()
@options.name
@options.as_json
def rotate(name: str, as_json: bool) -> None:
    """Replace a profile by one with a new key. The old one is still scanned for."""
    _show([options.client().rotate_profile(name)], as_json)


@profile.command()
@options.name
@options.as_json
def disable(name: str, as_json: bool) -> None:
    """Stop marking with a profile and scanning for it. Its key is kept."""
    _show([options.client().disable_profile(name)], as_json)


@profile.command()
@options.name
@options.as_json
def enable(name: str, as_json: bool) -> None:
    """Enable a disabled profile again."""
    _show([options.client().enable_profile(name)], as_json)


passphrase_option = click.option(
    "--passphrase-file",
    type=click.File(encoding="utf-8-sig"),
    help="Its first line is the passphrase. Default: WIREMARK_PASSPHRASE, or else a prompt.",
)


def _passphrase(file: TextIO | None, confirm: bool) -> SecretStr:
    """Never an argument, which other users of the machine could see."""
    try:
        given = file.readline().rstrip("\r\n") if file else os.environ.get("WIREMARK_PASSPHRASE")
    except UnicodeDecodeError:
        raise WiremarkError("the passphrase file is not UTF-8; save it as that") from None
    if given:
        return SecretStr(given)
    if file or not sys.stdin.isatty():
        raise WiremarkError("there is no passphrase; give one in --passphrase-file or WIREMARK_PASSPHRASE")
    return SecretStr(click.prompt("Passphrase", hide_input=True, confirmation_prompt=confirm, err=True))


@profile.command()
@options.name
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to create. Default: standard output.",
)
@passphrase_option
def export(name: str, output: Path | None, passphrase_file: TextIO | None) -> None:
    """Write a profile with its key to a new file, encrypted under a passphrase of 12 characters or more."""
    given = Passphrase(passphrase=_passphrase(passphrase_file, confirm=True))
    exported = options.client().export_profile(name, given).model_dump_json() + "\n"
    if output is None:
        click.echo(exported, nl=False)
        return
    with open(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(exported)


@profile.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="Its name here. Default: the name that it had.")
@passphrase_option
@options.as_json
def import_profile(file: BinaryIO, name: str | None, passphrase_file: TextIO | None, as_json: bool) -> None:
    """Add an exported profile. It never replaces another."""
    try:
        exported = ProfileFile.model_validate_json(file.read().removeprefix(codecs.BOM_UTF8))
    except ValidationError:
        raise WiremarkError(
            "the file is not a profile; give one that `wiremark profile export` wrote"
        ) from None
    given = ProfileImport(passphrase=_passphrase(passphrase_file, confirm=False), file=exported, name=name)
    _show([options.client().import_profile(given)], as_json)
