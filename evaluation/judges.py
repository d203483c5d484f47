"""The models that measure texts: perplexity and similarity."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor
from transformers import AutoModelForCausalLM

from ..core.models import cached, load_pretrained, loading, pick_device, prepack
from .settings import Settings
from .study import Study


def dtype_of(settings: Settings) -> torch.dtype:
    on_cpu = pick_device(settings.device) == "cpu"
    exact = settings.precision == "float32" or (settings.precision == "auto" and on_cpu)
    return torch.float32 if exact else torch.bfloat16


def load(auto_class: Any, name: str, settings: Settings) -> tuple[Any, Any]:
    device, dtype = pick_device(settings.device), dtype_of(settings)

    def loaded() -> tuple[Any, Any]:
        model, tokenizer = load_pretrained(auto_class, name, dtype=dtype, device_map=device)
        return prepack(model) if (device, dtype) == ("cpu", torch.float32) else model, tokenizer

    return cached((auto_class, name, dtype), device, loaded)


def perplexities(study: Study, settings: Settings, judge: str, pairs: Sequence[list[str]]) -> list[float]:
    """Of each text, given its prompt."""

    def prepare() -> Callable[[list[list[str]]], list[float]]:
        model, tokenizer = load(AutoModelForCausalLM, judge, settings)

        @torch.inference_mode()
        def perplexity(prompt: str, text: str) -> float:
            before = tokenizer(prompt).input_ids
            own = tokenizer(text or " ", add_special_tokens=False).input_ids
            tokens = torch.tensor(
                [(before + own)[-model.config.max_position_embeddings :]], device=model.device
            )
            scored = min(len(own), tokens.shape[1] - 1)
            logits = model(tokens[:, :-1], use_cache=False, logits_to_keep=scored).logits[0, -scored:]
            return math.exp(torch.nn.functional.cross_entropy(logits.float(), tokens[0, -scored:]))

        return lambda batch: [perplexity(*pair) for pair in batch]

    return study.each("Perplexity", ["perplexity", judge, str(dtype_of(settings))], pairs, prepare, 8).values


@cache
def embedder(name: str, device: str, dtype: torch.dtype) -> SentenceTransformer:
    with loading(name):
        return SentenceTransformer(
            name, device=device, model_kwargs={"dtype": dtype, "use_safetensors": True}
        )


def embed(model: SentenceTransformer, texts: Sequence[str]) -> Tensor:
    vectors: Tensor = model.encode(list(texts), convert_to_tensor=True, show_progress_bar=False)
    return torch.nn.functional.normalize(vectors.float())


def _pieces(model: SentenceTransformer, text: str) -> list[str]:
    """Even parts that the model reads whole."""
    found = model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts = [start for start, _ in found.offset_mapping]
    count = math.ceil(len(starts) / ((model.max_seq_length or 512) - 8))
    cuts = [0, *(starts[len(starts) * piece // count] for piece in range(1, count)), len(text)]
    return [text[start:end] for start, end in itertools.pairwise(cuts)]


def similarities(
    study: Study, settings: Settings, name: str, first: Sequence[str], second: Sequence[str]
) -> list[float]:
    """The cosine of each pair. A text too long for the model is the mean of its pieces."""

    def prepare() -> Callable[[list[str]], list[list[float]]]:
        model = embedder(name, pick_device(settings.device), dtype_of(settings))
        return lambda texts: [embed(model, _pieces(model, text)).mean(0).tolist() for text in texts]

    made = study.each("Similarity", ["embedding", name, str(dtype_of(settings))], [*first, *second], prepare)
    firsts, seconds = torch.tensor(made.values).chunk(2)
    return torch.cosine_similarity(firsts, seconds).tolist()
