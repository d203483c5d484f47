"""`wiremark profile`."""

import os
import random
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, TextIO

import click
from pydantic import SecretStr, ValidationError

from ..core.documents import Document, ReadOptions, read
from ..core.errors import WiremarkError
from ..core.scheme import SCHEMES
from ..service import NewProfile, Passphrase, ProfileFile, ProfileImport, Tuning, inputs
from ..service.profiles import ProfileInfo
from . import options
from .output import listing, note, table

# A sample of a larger collection calibrates as well, and fits in one request.
CALIBRATION_CHARACTERS = 8_000_000

name_argument = click.argument("name")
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


def _sample(paths: Sequence[str], how: ReadOptions) -> list[str]:
    texts: list[str] = []
    share, size, unread, chance = 1.0, 0, [], random.Random(0)
    for part in inputs.parts(options.files(paths), how, carry=False):
        for item in read(part, how):
            if not isinstance(item, Document):
                unread.append(f"{item.id}: {item.reason}")
            elif chance.random() < share:
                texts.append(item.text[: CALIBRATION_CHARACTERS // 8])
                size += len(texts[-1])
            if size > CALIBRATION_CHARACTERS:
                texts, share = texts[::2], share / 2
                size = sum(map(len, texts))
    if paths and not texts:
        raise WiremarkError("--calibrate-on found no text" + "".join(f" ({reason})" for reason in unread[:1]))
    if unread:
        note(f"{len(unread):,} inputs were not used for calibration, such as {unread[0]}")
    return texts


@click.group()
def profile() -> None:
    """Manage profiles: a scheme, a secret key and the settings to mark with."""


@profile.command()
@name_argument
@click.option("--scheme", required=True, type=click.Choice(list(SCHEMES), case_sensitive=False))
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
    settings, texts = options.settings(pairs, model), _sample(calibrate_on, read)
    new = NewProfile(name=name, scheme=scheme, preset=preset, settings=settings, calibrate_on=texts)
    _show([options.client().create_profile(new)], as_json)


@profile.command("list")
@options.as_json
def list_profiles(as_json: bool) -> None:
    """List the profiles. With --json, their settings too."""
    _show(options.client().list_profiles(), as_json)


@profile.command("set")
@name_argument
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
@name_argument
@options.as_json
def default(name: str, as_json: bool) -> None:
    """Use a profile for the generate or embed jobs that name none."""
    _show([options.client().make_default_profile(name)], as_json)


@profile.command()
@name_argument
@options.as_json
def rotate(name: str, as_json: bool) -> None:
    """Replace a profile by one with a new key. The old one is still scanned for."""
    _show([options.client().rotate_profile(name)], as_json)


@profile.command()
@name_argument
@options.as_json
def disable(name: str, as_json: bool) -> None:
    """Stop marking with a profile and scanning for it. Its key is kept."""
    _show([options.client().disable_profile(name)], as_json)


@profile.command()
@name_argument
@options.as_json
def enable(name: str, as_json: bool) -> None:
    """Undo `disable`."""
    _show([options.client().enable_profile(name)], as_json)


passphrase_option = click.option(
    "--passphrase-file",
    type=click.File(encoding="utf-8"),
    help="Default: WIREMARK_PASSPHRASE, or else a prompt.",
)


def _passphrase(file: TextIO | None, confirm: bool) -> SecretStr:
    """Never an argument, which other users of the machine could see."""
    if given := file.readline().rstrip("\r\n") if file else os.environ.get("WIREMARK_PASSPHRASE"):
        return SecretStr(given)
    if file or not sys.stdin.isatty():
        raise WiremarkError("there is no passphrase; give one in --passphrase-file or WIREMARK_PASSPHRASE")
    return SecretStr(click.prompt("Passphrase", hide_input=True, confirmation_prompt=confirm, err=True))


@profile.command()
@name_argument
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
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
@click.option("--name", help="Default: the name that it had.")
@passphrase_option
@options.as_json
def import_profile(file: BinaryIO, name: str | None, passphrase_file: TextIO | None, as_json: bool) -> None:
    """Add an exported profile. It never replaces another."""
    try:
        exported = ProfileFile.model_validate_json(file.read())
    except ValidationError:
        raise WiremarkError("the file was not written by `wiremark profile export`") from None
    given = ProfileImport(passphrase=_passphrase(passphrase_file, confirm=False), file=exported, name=name)
    _show([options.client().import_profile(given)], as_json)
