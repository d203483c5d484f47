"""`wiremark log`, `purge`, `backup`, `restore` and `secret`."""

from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import click

from ..core.errors import WiremarkError
from ..service import LogQuery, Purge
from ..service import backup as backups
from ..service.rotation import rotate_secret
from . import options
from .options import PAGE, TIME_HELP, moment
from .output import listing, note

File = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--caller", metavar="NAME", help="A token's name, or local:USER.")
@click.option("--action", help="Such as create_token.")
@click.option("--since", type=moment, metavar="TIME", help=f"From {TIME_HELP}.")
@click.option("--limit", type=click.IntRange(1), help=f"Default: {PAGE} in a table, and all with --json.")
@options.as_json
def log(limit: int | None, as_json: bool, **query: Any) -> None:
    """Show what admins have changed, newest first."""
    entries = islice(
        options.client().log(options.build(LogQuery, query)), limit or (None if as_json else PAGE)
    )
    listing(entries, as_json, ("time", "caller", "action", "outcome", "details"), "No entries match.")


@click.command()
@click.option("--before", required=True, type=moment, metavar="TIME", help=f"Before {TIME_HELP}.")
@click.option(
    "--texts-only", is_flag=True, help="Delete only generated and embedded texts, and keep verdicts."
)
@options.as_json
def purge(before: datetime, texts_only: bool, as_json: bool) -> None:
    """Delete the jobs that ended before a time, with their results, for good."""
    purged = options.client().purge(Purge(before=before, texts_only=texts_only))
    listing([purged], as_json, ("texts",) if texts_only else ("jobs", "results", "kept"))
    if purged.kept:
        note(
            "Jobs are kept while a corpus's verdicts rest on them or a webhook awaits them. "
            "Each corpus's next audit renews those verdicts; purge again after it."
        )


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the whole store to a new file, while it runs."""
    if not file.parent.is_dir():
        raise WiremarkError(f"there is no folder {file.parent}; create it first")
    backups.back_up(options.owner(), file)
    note(f"Wrote {file}. It does not hold the master secret, and finds no mark without it: keep that apart.")


@click.command()
@click.argument("file", type=File)
def restore(file: Path) -> None:
    """Fill an empty store from a backup.

    First put the backup's master secret in the home folder as master.key, or in WIREMARK_MASTER_SECRET.
    """
    backups.restore(options.owner(), file)
    note("Restored. Tokens that were revoked after the backup work again; check `wiremark token list`.")


@click.group()
def secret() -> None:
    """Manage the master secret."""


@secret.command()
@click.option(
    "--new-secret-file", type=File, help="The next secret, where WIREMARK_MASTER_SECRET gives this one."
)
def rotate(new_secret_file: Path | None) -> None:
    """Encrypt everything under a new master secret. Marks stay detectable. If it breaks off, run it again."""
    if kept := rotate_secret(options.owner(), new_secret_file):
        note(f"Replaced master.key; copy it to any other machine. Older backups need the old one, {kept}.")
    else:
        note("Set WIREMARK_MASTER_SECRET to it everywhere, and restart. Older backups need the old secret.")
    note("Back up the new secret: without it, no mark can ever be detected.")
