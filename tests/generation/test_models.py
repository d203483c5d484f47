from collections import OrderedDict

import pytest
import torch
from torch import nn

from wiremark.core import models
from wiremark.core.errors import WiremarkError


@pytest.fixture
def empty_cache(monkeypatch):
    monkeypatch.setattr(models, "_loaded", OrderedDict())
    monkeypatch.setattr(models, "memory", lambda device: (9, 10))
    monkeypatch.setattr(models, "KEPT_MODELS", 2)


def test_the_least_recently_used_model_leaves(empty_cache):
    loads = []
    for name in "abacab":
        assert models.cached(name, "cpu", lambda name=name: loads.append(name) or name) == name
    assert loads == list("abcb")


def test_a_model_that_does_not_fit_evicts_the_others_and_then_fails(empty_cache):
    def load_alone():
        if models._loaded:
            raise torch.OutOfMemoryError
        return "large"

    models.cached("small", "cpu", object)
    assert models.cached("large", "cpu", load_alone) == "large"
    with pytest.raises(WiremarkError, match="does not fit"):
        models.cached("huge", "cpu", lambda: torch.empty(2**60, dtype=torch.uint8))


@pytest.mark.parametrize("device", ["gpu", "cuda:99", ""])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(WiremarkError, match="the devices are auto, cpu"):
        models.pick_device(device)


@torch.no_grad()
@pytest.mark.parametrize(
    ("stored", "scale"), [(torch.float32, 1), (torch.bfloat16, 1), (torch.bfloat16, 1e7)]
)
def test_packing_keeps_float32_results(stored, scale):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(64, 48)), torch.randn(2, 3, 64)
    model[0].weight.copy_((scale * model[0].weight).to(stored))
    torch.testing.assert_close(models.prepack(model)(x), model(x), atol=2e-6 * scale, rtol=0)
    assert type(model[0]) is nn.Linear


@torch.no_grad()
def test_int8_is_close_even_beside_a_much_larger_token():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(64, 48)), torch.randn(2, 64) * torch.tensor([[1], [1000]])
    errors = (models.prepack(model, int8=True)(x) - model(x)).norm(dim=1) / model(x).norm(dim=1)
    assert errors.max() < 0.03
