import pytest
import torch
from transformers import AutoModelForCausalLM

from wiremark.core.detection.detector import Detector
from wiremark.core.generation.engine import Engine
from wiremark.core.generation.request import Request
from wiremark.core.generation.rows import Context
from wiremark.core.generation.runner import load_runner
from wiremark.core.generation.settings import ModelSettings
from wiremark.core.scores import Verdict

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@torch.inference_mode()
@pytest.mark.parametrize("name", ["llama", "sliding", "learned"])
def test_the_captured_step_gives_the_cpus_logits(name, tiny):
    rows = load_runner(ModelSettings(model=tiny(name), precision="float32"), "cuda:0").rows()
    texts = torch.randint(1, 300, (3, 100), generator=torch.Generator().manual_seed(0))
    expected = AutoModelForCausalLM.from_pretrained(tiny(name))(texts).logits
    rows.reserve(3, 100)
    for step in range(80):
        lengths = {0: 20 + step, 1: 1 + step} | ({2: step} if 30 < step < 60 else {})
        got = rows.logits({i: Context(texts[i, :n].tolist()) for i, n in lengths.items()})
        wanted = torch.stack([expected[i, n - 1] for i, n in lengths.items()])
        torch.testing.assert_close(got.cpu(), wanted, atol=5e-3, rtol=0)
    assert rows.step.capturable
    assert rows.step.graphs


@pytest.mark.parametrize(("scheme", "device_map"), [("ssgw", "none"), ("kgw", "none"), ("ssgw", "balanced")])
def test_marks_made_on_the_gpu_are_found_on_the_cpu(scheme, device_map, profile_of, prose):
    profile = profile_of("HuggingFaceTB/SmolLM2-135M", scheme, device_map=device_map)
    engine = Engine(profile, "cuda")
    results = engine.generate(Request(prompt=prose[:n], seed=n, min_new_tokens=200) for n in (17, 95, 180))
    scores = Detector([profile]).check(result.text for result in results)
    assert [score.verdict for score in scores] == [Verdict.WATERMARKED] * 3
