"""`wiremark evaluate`. Its experiments load torch, so they are imported when they run."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..core.documents import walk
from ..core.errors import WiremarkError, validate
from ..core.profile import Profile
from ..evaluation.settings import GenerationSettings, PosthocSettings, Settings
from ..service import ReadOptions, profiles
from . import options
from .output import note, table, write

if TYPE_CHECKING:
    from ..evaluation.report import Table
    from ..evaluation.study import Study

S = TypeVar("S", bound=Settings)


def _options(settings: type[Settings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def described(name: str) -> str:
        field = settings.model_fields[name]
        return f"{(field.description or '').replace('`', '')} Default: {field.default}."

    more = ", ".join(name for name in settings.model_fields if name not in ("samples", "seed", "device"))
    each = (
        click.option(
            "--data",
            metavar="FILE",
            multiple=True,
            required=True,
            help="Texts, in any format that is scanned.",
        ),
        click.option(
            "--output",
            type=click.Path(file_okay=False, path_type=Path),
            required=True,
            help="A folder for results.json and report.html. Running again on it resumes.",
        ),
        click.option("--samples", type=int, help=described("samples")),
        click.option("--profile", metavar="NAME", help="Measure this profile, with its model and key."),
        click.option("--seed", type=int, help=described("seed")),
        click.option("--device", help=described("device")),
        click.option("--set", "pairs", metavar="KEY=VALUE", multiple=True, help=f"One of: {more}."),
        options.reading,
    )

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(each):
            command = option(command)
        return command

    return decorate


def _profile(name: str | None, schemes: tuple[str, ...], other: str) -> Profile | None:
    if name is None:
        return None
    profile = profiles.load(options.owner().store, name)
    if profile.scheme not in schemes:
        raise WiremarkError(
            f"profile {name!r} has the scheme {profile.scheme}; use `wiremark evaluate {other}`"
        )
    return profile


def _settings(model: type[S], pairs: tuple[str, ...], values: dict[str, Any]) -> S:
    return validate(model, options.settings(pairs, None) | options.given(values))


def _publish(
    output: Path,
    title: str,
    data: tuple[str, ...],
    profile: Profile | None,
    settings: Settings,
    run: Callable[["Study"], Iterator["Table"]],
) -> None:
    from ..evaluation import report
    from ..evaluation.study import Study

    tables = []
    with closing(Study(output)) as study:
        try:
            for found in run(study):
                tables.append(found)
                write([f"\n{found.title}\n"])
                table(list(found.formats), found.lines(), found.note)
        except KeyboardInterrupt:
            note("\nInterrupted. The same command resumes.")
            raise click.exceptions.Exit(130) from None
    facts = {"data": data, "profile": profile and {"name": profile.name, **profile.settings}}
    report.write(output, title, facts, settings, tables)
    note(f"Wrote {output / 'report.html'} and {output / 'results.json'}.")


@click.group()
def evaluate() -> None:
    """Run the papers' experiments on your own texts, models and profiles."""


@evaluate.command()
@_options(GenerationSettings)
@click.option("--model", help="A Hugging Face model's name, or a folder. Default: SmolLM2-135M.")
def generation(
    data: tuple[str, ...],
    output: Path,
    profile: str | None,
    pairs: tuple[str, ...],
    read: ReadOptions,
    **values: Any,
) -> None:
    """Compare ways to mark text while a model writes it.

    The data is human text. Rows with a `prompt` are instructions; other texts are continued after their first
    three sentences.
    """
    settings = _settings(GenerationSettings, pairs, values)
    if profile and settings.model_fields_set & {"model", "chat_model"}:
        raise WiremarkError("a profile has its own model; give either --profile or a model")
    own = _profile(profile, ("ssgw", "kgw"), "posthoc")
    _check(data)
    from ..evaluation.generation.experiments import run

    title = "Marking while generating"
    _publish(output, title, data, own, settings, lambda study: run(study, settings, list(data), read, own))


@evaluate.command()
@_options(PosthocSettings)
@click.option(
    "--swords",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The Swords data set, to measure whether people accept the edits.",
)
def posthoc(
    data: tuple[str, ...],
    output: Path,
    profile: str | None,
    pairs: tuple[str, ...],
    read: ReadOptions,
    swords: Path | None,
    **values: Any,
) -> None:
    """Compare ways to mark existing text. The data is unmarked English prose."""
    settings = _settings(PosthocSettings, pairs, values)
    own = _profile(profile, ("synonym", "dependency"), "generation")
    _check(data)
    from ..evaluation.posthoc.experiments import run

    title = "Marking existing text"
    _publish(
        output, title, data, own, settings, lambda study: run(study, settings, list(data), read, own, swords)
    )


def _check(paths: tuple[str, ...]) -> None:
    """A mistyped path is refused before the models load."""
    for path in paths:
        walk(path, ReadOptions())
