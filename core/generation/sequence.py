"""One text being written."""

import secrets
from collections.abc import Hashable
from random import Random
from typing import Any

from .request import SEEDS, Request


class Sequence:
    def __init__(self, tag: Hashable, request: Request, prompt: list[int], longest: int) -> None:
        self.tag, self.request = tag, request
        self.tokens, self.prompt_length = list(prompt), len(prompt)
        self.limit = min(len(prompt) + request.max_new_tokens, longest)
        self.seed = secrets.randbelow(SEEDS) if request.seed is None else request.seed
        # Each text has its own stream, drawn on the host, so neither its batch nor its device can change it.
        self._random = Random(self.seed)
        self.draw = self._random.random()
        self.mark: Any = None
        """The marker's own state."""
        self.guided = 0

    @property
    def written(self) -> int:
        return len(self.tokens) - self.prompt_length

    def append(self, token: int) -> None:
        self.tokens.append(token)
        self.draw = self._random.random()
