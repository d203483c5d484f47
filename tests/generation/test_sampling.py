import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from wiremark.core.generation.request import Request
from wiremark.core.generation.sampling import sample
from wiremark.core.generation.sequence import Sequence

LOGITS = 2 * torch.randn(1, 20, generator=torch.Generator().manual_seed(0))


def drawn(draws, **options):
    batch = [Sequence(0, Request(prompt="x", seed=0, **options), [1], 9) for _ in draws]
    for sequence, draw in zip(batch, draws, strict=True):
        sequence.draw = draw
    return sample(LOGITS.repeat(len(batch), 1), batch)


@given(st.floats(0.2, 3), st.integers(0, 30), st.floats(0.05, 0.99))
def test_even_draws_give_the_distribution_that_transformers_samples(temperature, top_k, top_p):
    scores = LOGITS
    for warp in (
        TemperatureLogitsWarper(temperature),
        TopKLogitsWarper(top_k or 20),
        TopPLogitsWarper(top_p),
    ):
        scores = warp(None, scores)
    tokens = drawn([(i + 0.5) / 100 for i in range(100)], temperature=temperature, top_k=top_k, top_p=top_p)
    torch.testing.assert_close(tokens.bincount(minlength=20) / 100, scores.softmax(-1)[0], atol=0.011, rtol=0)


@pytest.mark.parametrize(
    "options", [{"temperature": 0}, {"temperature": 1e-300}, {"top_p": 1e-300}, {"top_k": 1}]
)
def test_extreme_options_and_draws_take_the_favourite(options):
    assert drawn([0, 0.5, 1 - 2**-53], **options).tolist() == [LOGITS.argmax()] * 3
