"""The cache, in the exact form that a CPU runs and the padded form that a GPU captures."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM

from wiremark.core.generation.rows import BatchedRows, Context
from wiremark.core.generation.runner import load_runner
from wiremark.core.generation.settings import ModelSettings
from wiremark.core.generation.step import Graphs

lives = st.lists(
    st.tuples(st.integers(0, 25), st.integers(1, 40), st.integers(1, 20)), min_size=1, max_size=7
)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("name", ["sliding", "softcap", "learned", "alibi"])
def test_contexts_that_come_and_go_get_their_own_logits(name, padded, tiny, monkeypatch):
    monkeypatch.setattr("wiremark.core.generation.rows.SLACK", 4)
    runner = load_runner(ModelSettings(model=tiny(name)), "cpu")
    model = AutoModelForCausalLM.from_pretrained(tiny(name))
    texts = torch.randint(1, 300, (7, 60), generator=torch.Generator().manual_seed(0))

    @settings(max_examples=10)
    @given(lives)
    def check(lives):
        """Each context has a first step, a first length and a number of steps."""
        rows = BatchedRows(runner.forward, Graphs(runner.forward), runner.layout) if padded else runner.rows()
        for step in range(45):
            lengths = {
                i: n + step - born for i, (born, n, span) in enumerate(lives) if 0 <= step - born < span
            }
            if lengths:
                rows.reserve(len(lengths), max(lengths.values()))
                got = rows.logits({i: Context(texts[i, :n].tolist()) for i, n in lengths.items()})
                wanted = torch.stack([expected[i, n - 1] for i, n in lengths.items()])
                torch.testing.assert_close(got, wanted, atol=1e-3, rtol=0)

    with torch.inference_mode():
        expected = model(texts).logits
        check()


@torch.inference_mode()
def test_the_cpu_step_runs_without_the_models_python(tiny, monkeypatch):
    runner = load_runner(ModelSettings(model=tiny("llama")), "cpu")
    rows = runner.rows()
    rows.reserve(1, 4)
    monkeypatch.setattr(type(runner.forward.model), "forward", None)
    assert rows.logits({0: Context([5])}).shape == (1, runner.width)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.seen.add(operation.overloadpacket.__name__)
        return operation(*args, **kwargs or {})


@torch.no_grad()
@pytest.mark.parametrize("name", ["llama", "wide", "sliding", "learned", "opt"])
def test_the_padded_step_reads_no_value_on_the_host(name, tiny):
    """A CUDA graph cannot hold such a read."""
    runner = load_runner(ModelSettings(model=tiny(name)), "cpu")
    rows = BatchedRows(runner.forward, Graphs(runner.forward), runner.layout)
    rows.reserve(2, 4)
    with Operations() as operations:
        rows.logits({0: Context([5]), 1: Context([6])})
    assert "index_copy_" in operations.seen
    assert not operations.seen & {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "equal"}
