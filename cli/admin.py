"""`wiremark token` and `wiremark webhook`."""

from typing import Any

import click

from ..service import Limits, NewToken, NewWebhook, Role
from ..service.operation import Model
from . import options
from .output import listing, note, write

TOKEN_COLUMNS = ("name", "role", "created", "expires", "revoked", *Limits.model_fields)
WEBHOOK_COLUMNS = ("name", "host", "audits_only", "undelivered", "last_error")


def _show_once(issued: Model, secret: str, as_json: bool) -> None:
    if as_json:
        listing([issued], True, ())
    else:
        write([secret, "\n"])
        note("Keep this now; it is not shown again.")


def _limits(command: options.F) -> options.F:
    for name, field in reversed(Limits.model_fields.items()):
        help = f"{field.description} New tokens: {field.default:,}."
        command = click.option(f"--{name.replace('_', '-')}", type=int, metavar="N", help=help)(command)
    return command


@click.group()
def token() -> None:
    """Manage the API's bearer tokens."""


@token.command()
@options.name
@click.option(
    "--role",
    required=True,
    type=click.Choice([role.value for role in Role], case_sensitive=False),
    help="A submitter sees their own jobs, an auditor all results, and an admin also manages the service.",
)
@click.option("--days", type=float, help="Expire after this many days. Default: never.")
@_limits
@options.as_json
def create(as_json: bool, **new: Any) -> None:
    """Create a token and print it."""
    issued = options.client().create_token(options.build(NewToken, new))
    _show_once(issued, issued.token, as_json)


@token.command("list")
@options.as_json
def list_tokens(as_json: bool) -> None:
    """List the tokens' names and roles."""
    listing(options.client().list_tokens(), as_json, TOKEN_COLUMNS, "No tokens yet.")


@token.command()
@options.name
@_limits
@options.as_json
def limit(name: str, as_json: bool, **limits: Any) -> None:
    """Change a token's limits."""
    listing([options.client().limit_token(name, options.build(Limits, limits))], as_json, TOKEN_COLUMNS)


@token.command()
@options.name
@options.as_json
def revoke(name: str, as_json: bool) -> None:
    """Revoke a token and end its console sessions. Its name is not given out again."""
    listing([options.client().revoke_token(name)], as_json, TOKEN_COLUMNS)


@click.group()
def webhook() -> None:
    """Announce finished jobs, and failed or missed audits."""


@webhook.command()
@options.name
@click.argument("url")
@click.option("--audits-only", is_flag=True, help="Leave out the jobs that are not audits of a corpus.")
@options.as_json
def add(as_json: bool, **new: Any) -> None:
    """Add a webhook, such as https://example.org/hook, and print its signing secret."""
    issued = options.client().add_webhook(options.build(NewWebhook, new))
    _show_once(issued, issued.secret, as_json)


@webhook.command("list")
@options.as_json
def list_webhooks(as_json: bool) -> None:
    """List the webhooks, with what they have not yet taken."""
    listing(options.client().list_webhooks(), as_json, WEBHOOK_COLUMNS, "No webhooks yet.")


@webhook.command()
@options.name
@options.as_json
def remove(name: str, as_json: bool) -> None:
    """Remove a webhook and its undelivered events."""
    listing([options.client().remove_webhook(name)], as_json, WEBHOOK_COLUMNS)
