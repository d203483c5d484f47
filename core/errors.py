"""The errors whose messages are written for users."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)


class WiremarkError(Exception):
    """Says what was found and what to do. It never holds a key or a document's text."""


def validate(model: type[Model], values: Mapping[str, Any]) -> Model:
    """Build `model` from a user's values, naming each one that is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors(include_input=False):
            field = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                message = "unknown option"
                if len(problem["loc"]) == 1:
                    message += f"; the options are {', '.join(model.model_fields)}"
            problems.append(f"{field}: {message}" if field else message)
        raise WiremarkError("; ".join(problems)) from None
