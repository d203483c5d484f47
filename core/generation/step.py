"""One decode step of a transformers model on a preallocated cache, and two ways to run it without Python."""

import inspect
import logging
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from transformers.cache_utils import Cache, DynamicLayer

from ..models import out_of_memory

log = logging.getLogger(__name__)


class Inputs(NamedTuple):
    """Rows are aligned on the right, as in a left-padded batch, so that they all write to one column."""

    tokens: Tensor  # [rows, 1]
    positions: Tensor  # [rows, 1]
    mask: Tensor  # [rows, width]: the columns of the view that each row owns
    column: Tensor  # [1]: where in the view this step writes


Step = Callable[[Inputs, int, list[Tensor]], Tensor]
"""From the inputs, the view's first column and the cache's buffers to logits [rows, vocabulary]."""


class Forward:
    """Calls a model with those of the usual arguments that it takes, under its own name for the cache."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.accepted = set(inspect.signature(model.forward).parameters)
        names = ("cache", "past_key_values", "cache_params", "state")
        self.cache_name = next((name for name in names if name in self.accepted), "past_key_values")

    def __call__(self, tokens: Tensor, cache: Any, **extras: Tensor) -> Any:
        options = {
            name: value for name, value in {**extras, "logits_to_keep": 1}.items() if name in self.accepted
        }
        return self.model(input_ids=tokens, use_cache=True, **{self.cache_name: cache}, **options)


class ViewLayer(DynamicLayer):
    """One layer's part of the buffers. The model builds its own masks, sliding windows included, from it."""

    is_compileable = True

    def __init__(self, keys: Tensor, values: Tensor, column: Tensor, past: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.views, self.column, self.past = (keys, values), column, past

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        keys, values = self.views
        column = self.column if self.column.device == keys.device else self.column.to(keys.device)
        return keys.index_copy_(2, column, key_states), values.index_copy_(2, column, value_states)

    def get_mask_sizes(self, *args: Any, **kwargs: Any) -> tuple[int, int]:
        return self.views[0].shape[2], 0

    def get_seq_length(self) -> int:
        return cast(int, self.past)


def decode(
    forward: Forward, inputs: Inputs, first: Any, buffers: list[Tensor], padded: bool = False
) -> Tensor:
    """A `padded` view runs on past the written column, so that its shape can stay the same for many steps."""
    rows, width = inputs.mask.shape
    views = [buffer.narrow(0, 0, rows).narrow(2, first, width) for buffer in buffers]
    past = inputs.column[0] if padded else width - 1
    layers = [ViewLayer(k, v, inputs.column, past) for k, v in zip(views[::2], views[1::2], strict=True)]
    cache = Cache(layers=list(layers))
    output = forward(inputs.tokens, cache, attention_mask=inputs.mask, position_ids=inputs.positions)
    return cast(Tensor, output.logits[:, -1])


class _Traceable(nn.Module):
    """Hides the model from the tracer, which would copy every submodule, and shows it the packed weights."""

    def __init__(self, forward: Forward) -> None:
        super().__init__()
        self.call = forward
        for index, layer in enumerate(forward.model.modules()):
            if isinstance(packed := getattr(layer, "packed", None), Tensor):
                self.register_buffer(f"packed{index}", packed)
            elif packed is not None:
                setattr(self, f"packed{index}", packed)

    def forward(self, inputs: tuple[Tensor, ...], first: Tensor, buffers: list[Tensor]) -> Tensor:
        return decode(self.call, Inputs(*inputs), first, buffers)


def trace(forward: Forward, buffers: list[Tensor]) -> Step:
    """Record the step's operations once, for any number of rows and columns."""
    ones = torch.ones(3, 1, dtype=torch.long)
    inputs = (ones, ones.clone(), ones.repeat(1, 5), torch.tensor([4]))
    scratch = [buffer.new_zeros(4, buffer.shape[1], 8, buffer.shape[3]) for buffer in buffers]
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(_Traceable(forward), (inputs, torch.tensor(1), scratch), check_trace=False)

    def step(inputs: Inputs, first: int, buffers: list[Tensor]) -> Tensor:
        # The optimiser would spend seconds specialising on shapes that change at every step.
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return cast(Tensor, traced(tuple(inputs), torch.tensor(first), buffers))

    return step


class Graphs:
    """The padded step as one CUDA graph for each shape. A step that cannot be captured runs as it is."""

    def __init__(self, forward: Forward) -> None:
        self.forward = forward
        self.capturable = forward.model.device.type == "cuda"
        self.graphs: dict[tuple[int, ...], tuple[torch.cuda.CUDAGraph, Inputs, Tensor]] = {}
        self.pool: Any = None

    def clear(self) -> None:
        """A graph holds the addresses of the buffers it was captured on."""
        self.graphs.clear()
        self.pool = None

    def __call__(self, inputs: Inputs, first: int, buffers: list[Tensor]) -> Tensor:
        shape = (first, *inputs.mask.shape)
        if self.capturable and shape not in self.graphs:
            try:
                with torch.cuda.device(inputs.mask.device):
                    self.graphs[shape] = self._capture(inputs, first, buffers)
            except RuntimeError as error:
                if out_of_memory(error):
                    raise
                log.warning("The decode step cannot be captured, and runs more slowly: %s", error)
                self.capturable = False
        if shape not in self.graphs:
            return decode(self.forward, inputs, first, buffers, padded=True)
        graph, fixed, logits = self.graphs[shape]
        for target, source in zip(fixed, inputs, strict=True):
            target.copy_(source)
        with torch.cuda.device(inputs.mask.device):
            graph.replay()
        return logits.clone()

    def _capture(
        self, inputs: Inputs, first: int, buffers: list[Tensor]
    ) -> tuple[torch.cuda.CUDAGraph, Inputs, Tensor]:
        fixed = Inputs(*(tensor.clone() for tensor in inputs))
        torch.cuda.synchronize()
        # The warm-up writes what the replay will write again. It also finds a step that waits for
        # the host, which fails cleanly here and would spoil the stream in the middle of a capture.
        stream, mode = _side_stream(inputs.mask.device), torch.cuda.get_sync_debug_mode()
        try:
            with warnings.catch_warnings(action="ignore"), torch.cuda.stream(stream):
                torch.cuda.set_sync_debug_mode("error")
                decode(self.forward, fixed, first, buffers, padded=True)
        finally:
            torch.cuda.set_sync_debug_mode(mode)
            torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool, stream=stream, capture_error_mode="thread_local"):
            logits = decode(self.forward, fixed, first, buffers, padded=True)
        self.pool = graph.pool()
        return graph, fixed, logits


@lru_cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    # One for the process: cuBLAS keeps a workspace for every stream that it has seen.
    return torch.cuda.Stream(device)
