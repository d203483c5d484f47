"""Next-token logits for a changing set of contexts, each with its keys and values cached."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from transformers import DynamicCache

from .step import Forward, Graphs, Inputs, Step

SLACK = 64
"""Spare columns, and so the fewest steps between two shifts of the cache."""
PREFILL_TOKENS = 2048


class Context(NamedTuple):
    """`tokens[start:]`. From one call to the next, the context of a key grows by exactly one token."""

    tokens: list[int]
    start: int = 0

    @property
    def length(self) -> int:
        return len(self.tokens) - self.start


class Rows(Protocol):
    def reserve(self, rows: int, length: int) -> None:
        """Make room for this many contexts of up to this length."""

    def logits(self, contexts: Mapping[Hashable, Context]) -> Tensor:
        """[contexts, vocabulary]. A new key is prefilled, and a key that is left out is forgotten."""

    def clear(self) -> None:
        """Forget every context, and free the memory."""


def upload(values: Any, device: torch.device, dtype: torch.dtype = torch.long) -> Tensor:
    """`torch.tensor(values, device=device)` would wait for everything that the device has queued."""
    return torch.tensor(values, dtype=dtype).to(device, non_blocking=device.type == "cuda")


def _round_up(value: int, least: int) -> int:
    """Few distinct results, at most a quarter too large once past `4 * least`."""
    unit = max(least, 1 << max(value.bit_length() - 3, 0))
    return -(-value // unit) * unit


def prefill(forward: Forward, prompts: list[list[int]]) -> list[Tensor]:
    """Each layer's keys and values [prompts, heads, longest, size]. No token sees padding on its right."""
    longest = max(map(len, prompts))
    tokens = upload(
        [prompt + prompt[-1:] * (longest - len(prompt)) for prompt in prompts], forward.model.device
    )
    cache: Any = DynamicCache()
    forward(tokens, cache)
    return [states for layer in cache.layers for states in (layer.keys, layer.values)]


class BatchedRows:
    """All contexts as rows of one forward call, in buffers [rows, heads, columns, size].

    Rows are packed at the top and end at one column, the cursor. To the model this is a left-padded
    batch, so its own code deals with positions, sliding windows and ALiBi.
    """

    def __init__(self, forward: Forward, step: Step, layout: list[Tensor]) -> None:
        self.forward, self.step, self.layout = forward, step, layout
        self.device: torch.device = forward.model.device
        self.padded = isinstance(step, Graphs)
        self.clear()

    def clear(self) -> None:
        self.buffers = [like.new_zeros(0, like.shape[1], 0, like.shape[3]) for like in self.layout]
        self.keys: list[Hashable] = []
        self.cursor = 0
        if isinstance(self.step, Graphs):
            self.step.clear()

    @staticmethod
    def room_for(rows: int, length: int) -> tuple[int, int]:
        return _round_up(rows, 2), _round_up(length + SLACK, SLACK)

    def reserve(self, rows: int, length: int) -> None:
        held_rows, _, held_columns, _ = self.buffers[0].shape
        rows, columns = self.room_for(max(rows, len(self.keys)), length)
        if rows <= held_rows and columns <= held_columns:
            return
        if isinstance(self.step, Graphs):
            self.step.clear()
        used, kept = len(self.keys), min(self.cursor, length)
        # A layer at a time, so that the old and the new cache are never both whole.
        for index, old in enumerate(self.buffers):
            new = old.new_zeros(rows, old.shape[1], columns, old.shape[3])
            new[:used, :, :kept] = old[:used, :, self.cursor - kept : self.cursor]
            self.buffers[index] = new
        self.cursor = kept

    def logits(self, contexts: Mapping[Hashable, Context]) -> Tensor:
        past = max(context.length for context in contexts.values()) - 1
        slots = self._seat(contexts)
        known = set(self.keys)
        self._align(past, used=max((slot + 1 for key, slot in slots.items() if key in known), default=0))
        fresh = {slots[key]: c.tokens[c.start : -1] for key, c in contexts.items() if key not in known}
        self.keys = sorted(slots, key=slots.__getitem__)
        self._fill({slot: prompt for slot, prompt in fresh.items() if prompt})
        first = 0 if self.padded else self.cursor - past
        logits = self.step(self._inputs([contexts[key] for key in self.keys], first), first, self.buffers)
        self.cursor += 1
        return logits.index_select(0, upload([slots[key] for key in contexts], logits.device))

    def _seat(self, contexts: Mapping[Hashable, Context]) -> dict[Hashable, int]:
        """Rows 0 to n - 1 for the n contexts. Holes go to new contexts, and to rows from beyond the end."""
        count = len(contexts)
        slots = {key: slot for slot, key in enumerate(self.keys) if key in contexts}
        holes = iter(sorted(set(range(count)) - set(slots.values())))
        for key, context in contexts.items():
            old = slots.get(key)
            if old is None or old >= count:
                slots[key] = next(holes)
            if old is not None and old >= count:
                columns = slice(self.cursor - context.length + 1, self.cursor)
                for buffer in self.buffers:
                    buffer[slots[key], :, columns] = buffer[old, :, columns]
        return slots

    def _align(self, past: int, used: int) -> None:
        """Move the cursor to `past` if the longest row doesn't fit before it, or if it has drifted."""
        at_end = self.cursor == self.buffers[0].shape[2]
        drifted = self.padded and self.cursor >= past + SLACK
        if used and self.cursor >= past and not at_end and not drifted:
            return
        kept = min(self.cursor, past)
        for buffer in self.buffers if used else ():
            live = buffer[:used]
            live[:, :, past - kept : past] = live[:, :, self.cursor - kept : self.cursor].clone()
        self.cursor = past

    def _fill(self, prompts: dict[int, list[int]]) -> None:
        for slots in self._groups({slot: len(prompt) for slot, prompt in prompts.items()}):
            states = prefill(self.forward, [prompts[slot] for slot in slots])
            for length in {len(prompts[slot]) for slot in slots}:
                members = [index for index, slot in enumerate(slots) if len(prompts[slot]) == length]
                pairs = upload([members, [slots[index] for index in members]], self.device)
                for buffer, state in zip(self.buffers, states, strict=True):
                    source, target = pairs.to(buffer.device)
                    buffer[target, :, self.cursor - length : self.cursor] = state[source, :, :length]

    def _groups(self, lengths: dict[int, int]) -> Iterator[list[int]]:
        """Prompts of like length share a call. Padding costs a CPU more than a call does; not so a GPU."""
        padding = 32 if self.device.type == "cpu" else PREFILL_TOKENS
        group: list[int] = []
        for slot in sorted(lengths, key=lengths.__getitem__, reverse=True):
            size = lengths[group[0]] * (len(group) + 1) if group else 0
            if size > PREFILL_TOKENS or size - sum(lengths[other] for other in [*group, slot]) > padding:
                yield group
                group = []
            group.append(slot)
        if group:
            yield group

    def _inputs(self, contexts: list[Context], first: int) -> Inputs:
        rows, width = len(contexts), self.cursor + 1 - first
        if self.padded:
            rows, width = _round_up(rows, 2), _round_up(width, SLACK)
        spare = [0] * (rows - len(contexts))
        tokens, positions = upload(
            [[c.tokens[-1] for c in contexts] + spare, [c.length - 1 for c in contexts] + spare], self.device
        )[..., None]
        column = upload([self.cursor - first], self.device)
        age = column - torch.arange(width, device=self.device)
        return Inputs(tokens, positions, ((age >= 0) & (age <= positions)).long(), column)


class SoloRows:
    """A forward call for each context, on the model's own cache: recurrent state can't be aligned."""

    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        self.caches: dict[Hashable, Any] = {}

    def reserve(self, rows: int, length: int) -> None:
        pass

    def clear(self) -> None:
        self.caches = {}

    def logits(self, contexts: Mapping[Hashable, Context]) -> Tensor:
        self.caches = {key: cache for key, cache in self.caches.items() if key in contexts}
        return torch.stack([self._advance(key, context) for key, context in contexts.items()])

    def _advance(self, key: Hashable, context: Context) -> Tensor:
        cache, device = self.caches.get(key), self.forward.model.device
        tokens = context.tokens[context.start if cache is None else -1 :]
        positions = torch.arange(context.length - len(tokens), context.length, device=device)
        output = self.forward(upload([tokens], device), cache, position_ids=positions[None])
        self.caches[key] = output.get(self.forward.cache_name)
        logits: Tensor = output.logits[0, -1]
        return logits
