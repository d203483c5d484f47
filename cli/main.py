"""The `wiremark` command."""

import os
import sys
from typing import Any

import click
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from ..core.errors import WiremarkError, explain
from ..service import logs
from . import (
    admin,
    corpora,
    custody,
    doctor,
    evaluate,
    history,
    jobs,
    marking,
    profiles,
    reports,
    scanning,
    servers,
)
from .output import note

REFUSED = 2
ADVICE: dict[type[OSError], str] = {
    FileExistsError: "; choose another name",
    FileNotFoundError: "; check the path",
    PermissionError: "; check its owner and mode",
}


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except WiremarkError as error:
            message = str(error)
        except ValidationError as error:
            message = explain(error.errors())
        except OperationalError as error:
            message = f"the database failed: {error.orig}"
        except BrokenPipeError:  # The reader has seen enough, as `head` does.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            context.exit(141)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            message += ADVICE.get(type(error), "")
        note(f"error: {message}")
        context.exit(REFUSED)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="wiremark")
def main() -> None:
    """Watermark LLM text, and audit documents for the marks.

    Commands work on the store in WIREMARK_HOME, or with WIREMARK_URL and WIREMARK_TOKEN, on a server.
    Exit status: 0 done, 1 some items failed or came out unmarked, 2 refused.
    """
    logs.configure(server=False)


for command in (
    *(marking.generate, marking.embed, scanning.detect, jobs.job, history.history, profiles.profile),
    *(corpora.corpus, corpora.schedule, admin.token, admin.webhook),
    *(reports.report, reports.verify, reports.public_key),
    *(custody.log, custody.purge, custody.backup, custody.restore, custody.secret),
    *(servers.serve, servers.worker, servers.dispatcher, doctor.doctor, evaluate.evaluate),
):
    main.add_command(command)
