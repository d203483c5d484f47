"""The errors whose messages are written for users."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)

PLAINER = {
    "extra_forbidden": "unknown option",
    "float_parsing": "should be a number, written like 0.7 or 1e-5",
    "int_parsing": "should be a whole number, in digits alone",
}


class WiremarkError(Exception):
    """Says what was found and what to do. It never holds a key or a document's text."""


def validate(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build `model` from a user's values, naming each one that is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise WiremarkError(explain(error.errors(), model.model_fields)) from None


def explain(problems: Sequence[Mapping[str, Any]], options: Iterable[str] = ()) -> str:
    """Pydantic's first few findings in one line, without the values."""
    lines = []
    for problem in problems[:10]:
        field = ".".join(map(str, problem["loc"]))
        message = describe(problem)
        if problem["type"] == "extra_forbidden" and options and len(problem["loc"]) == 1:
            message += f"; the options are {', '.join(options)}"
        lines.append(f"{field}: {message}" if field else message)
    return "; ".join(lines)


def describe(problem: Mapping[str, Any]) -> str:
    """One of Pydantic's findings, without its jargon."""
    context = problem.get("ctx", {})
    if problem["type"] in PLAINER:
        return PLAINER[problem["type"]]
    if problem["type"] == "too_short" and context["field_type"] == "Value":  # a secret string
        return f"has {context['actual_length']} characters, and needs {context['min_length']} or more"
    message: str = problem["msg"]
    return message.removeprefix("Value error, ").removeprefix("Input ").replace(" after validation", "")
