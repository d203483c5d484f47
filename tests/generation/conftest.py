from dataclasses import replace
from functools import cache

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from wiremark.core.generation.engine import Engine
from wiremark.core.profiles import create_profile

PROSE = (
    "The harbour board met on Monday to decide whether the old ferry should run for another winter. "
    "Its engine has failed twice since spring, and the island's only nurse depends on it. "
    "A new boat would cost more than the town collects in three years, the treasurer said, "
    "so members asked the county for a loan and agreed to meet again after the autumn storms."
)
VOCABULARY = 400
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.3}
DECODER = {**SHAPE, "intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": 512}
ARCHITECTURES = {
    "llama": ("llama", DECODER),
    "wide": ("qwen2", {**DECODER, "vocab_size": VOCABULARY + 112}),
    "sliding": ("mistral", {**DECODER, "sliding_window": 6}),
    "softcap": ("gemma2", {**DECODER, "head_dim": 8, "sliding_window": 6, "attn_logit_softcapping": 2.0}),
    "learned": ("gpt2", {**SHAPE, "n_positions": 128}),
    "opt": ("opt", {**SHAPE, "ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3}),
    "gptj": ("gptj", {**SHAPE, "rotary_dim": 4}),
    "local": ("gpt_neo", {**SHAPE, "attention_types": [[["global", "local"], 1]], "window_size": 6}),
    "alibi": ("bloom", SHAPE),
    "experts": ("mixtral", {**DECODER, "num_local_experts": 4}),
    "hybrid": ("lfm2", {**DECODER, "layer_types": ["conv", "full_attention"]}),
    "recurrent": ("mamba", {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}),
    "encoder": ("bert", {**SHAPE, "intermediate_size": 48}),
}


@pytest.fixture(scope="session")
def prose():
    return PROSE


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small random model of an architecture."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    backend.train_from_iterator([PROSE], trainer)

    @cache
    def build(name):
        kind, shape = ARCHITECTURES[name]
        ids = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp(name)
        AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **{**ids, **shape})).save_pretrained(
            folder
        )
        PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|endoftext|>").save_pretrained(folder)
        return str(folder)

    return build


@pytest.fixture(scope="session")
def profile_of():
    def build(model, scheme="ssgw", preset=None, **values):
        profile = create_profile("test", scheme, preset=preset, values={"model": model, **values})
        return replace(profile, key=bytes(range(32)))

    return build


@pytest.fixture
def engine(tiny, profile_of):
    return Engine(
        profile_of(tiny("llama"), window=6, wlr_patience=1, wlr_stride=4, similarity_threshold=0.3), "cpu"
    )
