"""Loading models from the hub, keeping the last few, and making them quick on a CPU."""

import copy
import gc
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import psutil
import torch
from torch import Tensor, nn
from transformers import AutoTokenizer
from transformers.pytorch_utils import Conv1D
from transformers.utils import logging

from .errors import WiremarkError

T = TypeVar("T")
Module = TypeVar("Module", bound=nn.Module)

KEPT_MODELS = 3
KEPT_FREE = 0.25
"""Older models leave until this share of the device's memory is free for batches."""

_loaded: OrderedDict[tuple[str, Hashable], Any] = OrderedDict()


def pick_device(device: str = "auto") -> str:
    """`cpu` or `cuda:N`, from `auto`, `cpu`, `cuda` or `cuda:N`."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if device == "auto":
        return cards[0] if cards and torch.cuda.is_available() else "cpu"
    named = "cuda:0" if device == "cuda" else device
    if named not in ["cpu", *cards]:
        known = ", ".join(["auto", "cpu", *cards])
        raise WiremarkError(f"there is no device {device!r} on this machine; the devices are {known}")
    return named


def memory(device: str | torch.device) -> tuple[int, int]:
    """Free and total bytes. What torch holds in reserve counts as free."""
    if torch.device(device).type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device), total
    host = psutil.virtual_memory()
    return host.available, host.total


def out_of_memory(error: BaseException) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def cached(key: Hashable, device: str, load: Callable[[], T]) -> T:
    """`load()`, once per process. The least recently used models make way for it."""
    slot = (device, key)
    while slot not in _loaded:
        try:
            _loaded[slot] = load()
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
        if slot in _loaded:
            while _crowded(device) and _evict(device, but=slot):
                pass
        elif not _evict(device, but=slot):
            raise WiremarkError(
                f"the model does not fit in the memory of {device}; choose a smaller model or precision, "
                "or spread it over several cards with device_map=auto"
            )
    _loaded.move_to_end(slot)
    return cast(T, _loaded[slot])


def _crowded(device: str) -> bool:
    free, total = memory(device)
    return sum(held == device for held, _ in _loaded) > KEPT_MODELS or free < KEPT_FREE * total


def _evict(device: str, but: Hashable) -> bool:
    oldest = next((slot for slot in _loaded if slot[0] == device and slot != but), None)
    if oldest is not None:
        del _loaded[oldest]
        release_memory()
    return oldest is not None


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Keeps transformers from reporting harmless unused weights, and puts its errors in users' terms."""
    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise WiremarkError(f"cannot load the model {name!r}: {reason}") from None
    finally:
        logging.set_verbosity(verbosity)


def load_pretrained(
    auto_class: Any, name: str, revision: str | None = None, **options: Any
) -> tuple[Any, Any]:
    """A model and its tokenizer, from the hub or a folder: safetensors only, and never remote code."""
    source = {"revision": revision, "trust_remote_code": False}
    with loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, **source)
        model, report = auto_class.from_pretrained(
            name, use_safetensors=True, output_loading_info=True, **source, **options
        )
    if missing := sorted(report["missing_keys"]):
        raise WiremarkError(
            f"the model {name!r} has no weights for {missing[0]}, so its output would be noise"
        )
    return model, tokenizer


def shadow(module: Module, swaps: dict[nn.Module, nn.Module] | None = None) -> Module:
    """A copy in evaluation mode that shares the weights, some layers swapped. The original is untouched."""
    twin = copy.copy(module)
    twin.training = False
    twin._parameters = {name: _frozen(weight) for name, weight in module._parameters.items()}
    twin._buffers = dict(module._buffers)
    twin._modules = {
        name: None if child is None else swaps[child] if swaps and child in swaps else shadow(child, swaps)
        for name, child in module._modules.items()
    }
    return twin


def _frozen(weight: nn.Parameter | None) -> nn.Parameter | None:
    trained = type(weight) is nn.Parameter and weight.requires_grad
    return nn.Parameter(weight, requires_grad=False) if trained and weight is not None else weight


class HalfLinear(nn.Module):
    """Float32 arithmetic on weights stored in 16 bits. A decode step is bound by reading its weights."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)

    @staticmethod
    def holds(weight: Tensor) -> bool:
        """True of checkpoints published in 16 bits: only weights near zero move, by 3e-8 at most."""
        return bool(weight.half().float().sub_(weight).abs_().max() <= 2**-25)

    def forward(self, x: Tensor) -> Tensor:
        return cast(Tensor, torch.ops.quantized.linear_dynamic_fp16(x, self.packed))


class FloatLinear(nn.Module):
    """Float32 weights in oneDNN's layout, where a second row costs almost nothing."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(weight, 16), bias
        self.width = len(weight)

    def forward(self, x: Tensor) -> Tensor:
        # Of this operation's two forms, only the one that adds to a second tensor can be traced.
        zeros = x.new_zeros(*x.shape[:-1], self.width)
        return cast(
            Tensor, torch.ops.mkldnn._linear_pointwise.binary(x, zeros, self.packed, self.bias, "add")
        )


class Int8Linear(nn.Module):
    """Weights and inputs as integers, after a Hadamard rotation that spreads outliers over 64 channels."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.rotation = torch.ones(1, 1)
        while len(self.rotation) < 64 and weight.shape[1] % (2 * len(self.rotation)) == 0:
            self.rotation = torch.kron(self.rotation, torch.tensor([[1.0, 1], [1, -1]]) / 2**0.5)
        weight = self._rotate(weight)
        scales = weight.abs().amax(1).clamp_min(1e-12).double() / 127
        rounded = torch.quantize_per_channel(weight, scales, torch.zeros_like(scales).long(), 0, torch.qint8)
        self.packed, self.bias = torch.ops.quantized.linear_prepack(rounded, None), bias

    def _rotate(self, x: Tensor) -> Tensor:
        return (x.reshape(-1, len(self.rotation)) @ self.rotation).view_as(x)

    def forward(self, x: Tensor) -> Tensor:
        x = self._rotate(x)
        # The kernel rounds its whole input on one scale, so each token is brought to that scale first.
        scale = x.abs().amax(-1, keepdim=True).clamp_min_(1e-12)
        y: Tensor = torch.ops.quantized.linear_dynamic(x.div_(scale), self.packed, True).mul_(scale)
        return y if self.bias is None else y.add_(self.bias)


def _pack(layer: Any, int8: bool) -> nn.Module:
    weight = (layer.weight.T if isinstance(layer, Conv1D) else layer.weight).detach().contiguous()
    bias = None if layer.bias is None else layer.bias.detach()
    if int8:
        return Int8Linear(weight, bias)
    if torch.backends.quantized.engine in ("x86", "fbgemm"):
        return (HalfLinear if HalfLinear.holds(weight) else FloatLinear)(weight, bias)
    return cast(nn.Module, shadow(layer))


def prepack(model: Module, int8: bool = False) -> Module:
    """A shadow of a float32 model on the CPU, with its linear layers packed. Their `weight` is None."""
    layers = [
        layer
        for layer in model.modules()
        if type(layer) in (nn.Linear, Conv1D) and not layer._forward_hooks and not layer._forward_pre_hooks
    ]
    with warnings.catch_warnings(), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        warnings.filterwarnings("ignore", "torch.quantize_per_tensor")
        packed = pool.map(lambda layer: _pack(layer, int8), layers)
        swaps = dict(zip(layers, packed, strict=True))
    for layer in swaps.values():
        if not hasattr(layer, "weight"):
            vars(layer)["weight"] = None  # T5 looks at a layer's weight
    return shadow(model, swaps)
