"""`wiremark report`, `verify` and `public-key`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import click
import orjson
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ..core import signing
from ..core.errors import WiremarkError
from ..service import ReportOptions
from ..service.report_key import existing_key
from ..service.settings import Settings
from ..service.store import Store
from . import options
from .output import cell, note, write
from .saving import check_format, check_replaceable, replacing

PEM_BYTES = 10_000

output_path = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("job")
@click.option("--output", "-o", type=output_path, help="The file to write. Default: standard output.")
@click.option(
    "--format", type=click.Choice(list(signing.LAYOUTS)), help="Default: html for a .html file, else json."
)
@click.option("--id", "--document", metavar="ID", help="Report only this document.")
@click.option("--position", type=int, help="Report only the item at this position, where ids repeat.")
@click.option("--excerpts", is_flag=True, help="Quote the marked passages. Default: no document text.")
def report(job: str, output: Path | None, **chosen: Any) -> None:
    """Write a signed report of a job, or of one of its documents."""
    if output:
        check_format(output, ("json", "jsonl", "html"), "name a .json file, or a .html file to print")
        check_replaceable(output, "a report", *(layout.first_line for layout in signing.LAYOUTS.values()))
    if output and output.suffix.lower() in (".html", ".htm"):
        chosen["format"] = chosen["format"] or "html"
    pieces = options.client().report(job, options.build(ReportOptions, chosen))
    if output is None:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    with replacing(output) as stream:
        stream.writelines(pieces)
    note(f"Wrote {output}. Others can check it with the key from `wiremark public-key`.")


def _own_key() -> Ed25519PublicKey:
    """Checking a report must not leave a new store or key behind."""
    settings = Settings.load()
    if settings.url:
        return signing.from_pem(options.client().report_key().pem.encode())
    if not (settings.database_url or (settings.home / "wiremark.db").exists()):
        raise WiremarkError(f"there is no store in {settings.home}; give the signer's key with --public-key")
    store = Store(settings)
    with closing(store.db):
        return existing_key(store).public_key()


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--public-key", type=click.File("rb"), help="The signer's key. Default: this installation's.")
@options.as_json
def verify(file: BinaryIO, public_key: BinaryIO | None, as_json: bool) -> None:
    """Check that a report is exactly as it was signed. Exit status 1 if it is not."""
    key = signing.from_pem(public_key.read(PEM_BYTES)) if public_key else _own_key()
    try:
        summary = signing.verify(key, file)
    except signing.NotGenuine as error:
        if as_json:
            write([orjson.dumps({"valid": False, "error": str(error)}).decode(), "\n"])
        note(f"The report is NOT valid: {error}.")
        raise click.exceptions.Exit(1) from None
    if as_json:
        write([orjson.dumps({"valid": True, **summary}).decode(), "\n"])
        return
    subject = "job" if summary["scope"] == "job" else "one document of job"
    write(
        [
            f"The report is valid: signed with the key {summary['key'][:16]}, and unchanged since.\n",
            f"It was issued at {summary['issued']} on {subject} {summary['job']['id']}.\n",
            f"The job's verdicts: {cell(summary['verdicts'])}.\n",
        ]
    )


@click.command("public-key")
@click.option("--output", "-o", type=output_path, help="The file to write. Default: standard output.")
def public_key(output: Path | None) -> None:
    """Export the public key that checks this installation's reports."""
    key = options.client().report_key()
    if output:
        check_replaceable(output, "a public key", signing.PEM_HEADER)
        with replacing(output) as stream:
            stream.write(key.pem.encode())
    else:
        write([key.pem])
    note(f"Its fingerprint is {key.fingerprint}.")
