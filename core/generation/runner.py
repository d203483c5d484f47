"""A loaded model, with the quickest way to run it that is seen to give its own logits."""

import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModelForCausalLM

from ..errors import WiremarkError
from ..models import cached, load_pretrained, memory, out_of_memory, prepack, shadow
from ..tokens import SPACE_MARKS
from .rows import BatchedRows, Context, Rows, SoloRows, prefill, upload
from .settings import ModelSettings
from .step import Forward, Graphs, Step, decode, trace

log = logging.getLogger(__name__)

CACHE_SHARE = 0.6
"""Of free memory. The rest is for prefills and logits."""
UNSTATED_CONTEXT = 2**15
_NUMERAL = re.compile(f"[{SPACE_MARKS}]?[0-9]+")
_PROBE = [11, 7, 23, 5, 17, 3, 29, 13, 19, 2, 31, 9]


def load_runner(settings: ModelSettings, device: str) -> "Runner":
    precision = settings.precision
    if precision == "auto":
        precision = "float32" if device == "cpu" or not torch.cuda.is_bf16_supported(False) else "bfloat16"
    if precision == "int8" and device != "cpu":
        raise WiremarkError("int8 runs on the CPU only; set precision=auto, or run with --device cpu")
    spread = None if device == "cpu" else device if settings.device_map == "none" else settings.device_map

    def load() -> Runner:
        dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        options = {"dtype": dtype, "device_map": spread}
        model, tokenizer = load_pretrained(AutoModelForCausalLM, settings.model, settings.revision, **options)
        return Runner(model, tokenizer, int8=precision == "int8")

    return cached((settings.model, settings.revision, precision, spread), device, load)


class Runner:
    @torch.inference_mode()
    def __init__(self, model: Any, tokenizer: Any, int8: bool = False) -> None:
        self.name = model.name_or_path or type(model).__name__
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise WiremarkError(
                f"the tokenizer of {self.name!r} has no tokenizer.json form, which detection needs"
            )
        self.tokenizer, self.tokenizer_json = tokenizer, str(tokenizer.backend_tokenizer.to_str())
        self.device: torch.device = model.device
        self.config = model.config.get_text_config(decoder=True)
        self.longest = _context_length(self.config)
        self.readable: int = model.get_input_embeddings().weight.shape[0]
        packable = self.device.type == "cpu" and model.dtype == torch.float32
        if int8 and not packable:
            raise WiremarkError(f"int8 needs a float32 model on the CPU, not {model.dtype} on {self.device}")

        self.forward, self.layout = Forward(shadow(model)), list[Tensor]()
        self._make_step: Callable[[], Step] | None = None
        self._spare: Rows | None = None
        with self.kernels():
            self._prepare(packable, int8)

        ends = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        tokens = set(range(self.width))
        self.ends = tokens & {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id}
        self.endings = upload(sorted(self.ends), self.device)
        # Logits may be wider than the vocabulary.
        vocabulary = {token: spelling for spelling, token in tokenizer.get_vocab().items() if token in tokens}
        self.unknown = upload(sorted(tokens - self.ends - vocabulary.keys()), self.device)
        self.numerals = upload([t for t, text in vocabulary.items() if _NUMERAL.fullmatch(text)], self.device)

    def kernels(self) -> AbstractContextManager[None]:
        # cuDNN's attention builds a plan for every new shape, and prefills come in all shapes.
        backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        return sdpa_kernel(backends) if self.device.type == "cuda" else nullcontext()

    def _prepare(self, packable: bool, int8: bool) -> None:
        model = self.forward.model
        whole, window = (
            model(input_ids=torch.tensor([_PROBE[start:]], device=self.device), use_cache=False).logits[0]
            for start in (0, 7)
        )
        self.width: int = whole.shape[1]
        expected = torch.stack([whole[-2], whole[-1], window[-1]]).float()
        tolerance = 5e-3 if model.dtype == torch.float32 else 0.25
        kinds = set(getattr(self.config, "layer_types", None) or ())
        if not (
            kinds <= {"full_attention", "sliding_attention"} and self._try(self._batch, expected, tolerance)
        ):
            log.info("%s cannot share a batch; its sequences run one by one", self.name)
            if not self._try(lambda: None, expected, tolerance):
                raise WiremarkError(
                    f"the model {self.name!r} does not give the same logits with a cache as without one, "
                    "so it cannot be used to generate; choose a causal language model"
                )
        # Rounding to int8 moves the logits, so there it is enough that the model runs.
        packed = packable and self._try(partial(self._pack, int8), expected, torch.inf if int8 else tolerance)
        if int8 and not packed:
            raise WiremarkError(f"the model {self.name!r} cannot run in int8; set precision=auto")
        if self._make_step and _is_static(model, self.config):
            self._try(self._record, self._probe() if int8 else expected, tolerance)

    def _batch(self) -> None:
        self.layout = [states[:, :, :1].clone() for states in prefill(self.forward, [_PROBE[:2]])]
        self._make_step = lambda: partial(decode, self.forward)

    def _pack(self, int8: bool) -> None:
        self.forward = Forward(prepack(self.forward.model, int8))

    def _record(self) -> None:
        if self.device.type == "cuda":
            self._make_step = partial(Graphs, self.forward)
        elif self.device.type == "cpu":
            traced = trace(self.forward, self.layout)
            self._make_step = lambda: traced

    def _try(self, change: Callable[[], None], expected: Tensor, tolerance: float) -> bool:
        """Keep a change only if the model still gives the expected logits."""
        before = self.forward, self.layout, self._make_step
        try:
            change()
            error = (self._probe() - expected).std(-1).norm() / expected.std(-1).norm()
            if error <= tolerance:
                return True
            log.debug("%s: logits are off by %.2g", self.name, error)
        except Exception as error:
            if out_of_memory(error):
                raise
            log.debug("%s cannot run this way", self.name, exc_info=True)
        self.forward, self.layout, self._make_step = before
        return False

    def _probe(self) -> Tensor:
        """Two rows of unequal length, one of which joins late."""
        rows = self.rows()
        rows.reserve(2, len(_PROBE))
        first = rows.logits({0: Context(_PROBE[:-1])})
        return torch.cat([first, rows.logits({0: Context(_PROBE), 1: Context(_PROBE, 7)})]).float()

    def rows(self) -> Rows:
        spare, self._spare = self._spare, None
        if self._make_step is None:
            return SoloRows(self.forward)
        return spare or BatchedRows(self.forward, self._make_step(), self.layout)

    def keep(self, rows: Rows) -> None:
        """Captured graphs are worth their memory between jobs."""
        if isinstance(rows, BatchedRows) and rows.padded:
            rows.keys = []
            self._spare = rows

    def cache_bytes(self, rows: int, length: int) -> dict[torch.device, int]:
        """What a cache of this size takes on each device."""
        rows, columns = BatchedRows.room_for(rows, length)
        sizes: dict[torch.device, int] = {}
        for like in self.layout:
            sizes[like.device] = sizes.get(like.device, 0) + like.nbytes * rows * columns
        return sizes

    def budget(self, rows: Rows) -> dict[torch.device, float]:
        """What a cache may take on each device, counting what `rows` holds already."""
        held = rows.buffers if isinstance(rows, BatchedRows) else []
        return {
            device: CACHE_SHARE * (memory(device)[0] + sum(b.nbytes for b in held if b.device == device))
            for device in {like.device for like in self.layout}
        }


def _ropes(config: Any) -> list[dict[str, Any]]:
    rope = getattr(config, "rope_parameters", None) or {}
    return [rope] if "rope_type" in rope else [each for each in rope.values() if isinstance(each, dict)]


def _context_length(config: Any) -> int:
    names = ("max_position_embeddings", "max_seq_len", "max_target_positions")
    stated = [length for name in names if (length := getattr(config, name, None)) and length > 0]
    # LongRoPE changes every position's angle at this length, which no cache survives.
    switches = [r["original_max_position_embeddings"] for r in _ropes(config) if r["rope_type"] == "longrope"]
    return int(min(stated[:1] + switches, default=UNSTATED_CONTEXT))


def _is_static(model: Any, config: Any) -> bool:
    """Whether one recording of the step holds for all inputs."""
    # Accelerate wraps the layers of a model that is spread over devices.
    spread = any("forward" in vars(layer) for layer in model.modules())
    switching = any(rope["rope_type"] in ("dynamic", "longrope") for rope in _ropes(config))
    # Experts may be chosen in Python, and a recording would keep the choice.
    routed = any("expert" in name for name, _ in model.named_modules())
    plain = config._attn_implementation in ("sdpa", "eager")
    return bool(model._can_compile_fullgraph) and plain and not (spread or switching or routed)
