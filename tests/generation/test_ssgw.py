"""The cached, batched loop against a plain reading of the paper: two whole forward passes a token."""

import math
from collections import defaultdict

import pytest
import torch
from transformers import AutoModelForCausalLM

from wiremark.core.generation.engine import Engine
from wiremark.core.generation.request import Request
from wiremark.core.generation.rows import BatchedRows
from wiremark.core.generation.settings import SsgwSettings
from wiremark.core.generation.ssgw import awlt, level, predict
from wiremark.core.tokens import GreenTable


def entropy(p):
    return float(torch.special.entr(p).sum())


def numerals(texts):
    return [token for token, text in enumerate(texts) if text.isascii() and text.removeprefix(" ").isdigit()]


def plain_reading(model, profile, tokens, prompt_length, kinds, events):
    """Yields the main logits, guidance logits and bias of each step, given the tokens that were drawn."""
    s = SsgwSettings(**profile.settings)
    started, length, lambda0, similar_run, certain_run = not s.wait_to_start, s.window, s.lambda0, 0, 0
    pairs, table, blank = set(), None, kinds["blank"]
    for t in range(prompt_length, len(tokens)):
        main, guide = (
            model(torch.tensor([context]), use_cache=False, logits_to_keep=1).logits[0, -1].double()
            for context in (tokens[:t], tokens[:t][-length:] if s.guidance else tokens[:t])
        )
        p, q = main.softmax(0), guide.softmax(0)
        compared = (main, guide) if s.similarity == "logits" else (p, q)
        similar = torch.cosine_similarity(*compared, dim=0) > s.similarity_threshold
        if not started and similar:
            bias = torch.full_like(main, s.delta_ini)
            events["slide"] += t > length
        else:
            both, favourite, agree = entropy(p) + entropy(q), q.argmax(), p.argmax() == q.argmax()
            if agree and s.mps:
                q[favourite] /= lambda0 / (1 + math.exp(-both))
            bias = s.delta_gui * q / q[favourite] + s.delta_base
            certain_run = certain_run + 1 if agree and both < s.theta else 0
            if s.dscu and certain_run >= s.dscu_patience:
                lambda0 += 1
                events["raise"] += 1
            if s.restore_lambda and not certain_run:
                lambda0 = s.lambda0
            started, length = True, length + 1
        similar_run = similar_run + 1 if similar else 0
        if s.wlr and similar_run >= s.wlr_patience and (t + 1 - prompt_length) % s.wlr_stride == 0:
            events["reset"] += s.window < min(length, t)
            length, similar_run = s.window, 0

        table = table or GreenTable(profile, len(main), "cpu")
        previous = torch.tensor([token for token in tokens[:t] if token not in blank][-1:])
        likely = main >= main.topk(s.candidates or len(main)).values[-1]
        bias *= table(previous)[0] & likely & (p >= s.plausibility * p.max()) & (p.max() <= s.forced)
        opened = not set(tokens[prompt_length:t]) <= blank
        if s.skip_unscored:
            bias *= opened
            bias[[token for before, token in pairs if before == int(previous)]] = 0
        if s.keep_layout:
            neutral = torch.zeros_like(likely)
            neutral[[*blank, *kinds["numerals"], model.config.eos_token_id]] = True
            words = likely & ~neutral
            bias[likely & neutral] = ((p * bias.exp())[words].sum() / p[words].sum()).log()
        if opened:
            pairs.add((int(previous), tokens[t]))
        yield main, guide, bias


@torch.inference_mode()
def compare(profile, prompts, steps):
    """Returns the engine, and how often the window slid or was reset and λ₀ was raised."""
    engine, seen, events = Engine(profile, "cpu"), defaultdict(list), defaultdict(int)
    engine.max_batch = max(len(prompts) - 1, 2)
    bias = engine.marker.bias

    def recording(batch, main, guide):
        result = bias(batch, main, guide)
        for sequence, *step in zip(batch, main, guide, result.values, strict=True):
            seen[sequence].append(step)
        return result

    engine.marker.bias = recording
    lengths = [steps - 3 * (i == 0) for i in range(len(prompts))]
    engine.generate(
        Request(prompt=prompt, seed=n, min_new_tokens=n, max_new_tokens=n)
        for prompt, n in zip(prompts, lengths, strict=True)
    )
    assert [len(recorded) for recorded in seen.values()] == lengths
    model = AutoModelForCausalLM.from_pretrained(profile.settings["model"], dtype=torch.float32)
    tokenizer = engine.runner.tokenizer
    texts = tokenizer.backend_tokenizer.decode_batch([[token] for token in range(len(tokenizer))])
    kinds = {"blank": engine.greens.passed_over, "numerals": numerals(texts)}
    for sequence, recorded in seen.items():
        expected = plain_reading(model, profile, sequence.tokens, sequence.prompt_length, kinds, events)
        for got, wanted in zip(recorded, expected, strict=True):
            torch.testing.assert_close(torch.stack(got).double(), torch.stack(wanted), atol=2e-3, rtol=0)
    return engine, events


def test_algorithm_1_by_hand():
    def run(main, guide, **settings):
        first, second = (predict(torch.tensor([p]).log()) for p in (main, guide))
        tokens, lambda0 = torch.arange(3)[None], torch.tensor([[2.0]])
        return awlt(first, second, tokens, lambda0, SsgwSettings(delta_gui=3, **settings))[0].tolist()

    # The favourites differ: 3 × (0.2, 0.5, 0.3) / 0.5.
    assert run([0.5, 0.25, 0.25], [0.2, 0.5, 0.3]) == pytest.approx([1.2, 3, 1.8])
    # They agree, and each entropy is 1.5 ln 2. The sigmoid of 3 ln 2 is 8/9, so λ = 16/9.
    assert run([0.5, 0.25, 0.25], [0.5, 0.25, 0.25]) == pytest.approx([3, 8 / 3, 8 / 3])
    assert run([0.5, 0.25, 0.25], [0.5, 0.25, 0.25], mps=False) == pytest.approx([3, 1.5, 1.5])
    # A logit of -inf: each entropy is ln 2, so λ = 2 × 4/5.
    assert run([0.5, 0.5, 0], [0.5, 0.5, 0]) == pytest.approx([3, 4.8, 0])


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
def test_the_end_of_the_text_stays_as_likely(temperature):
    logits, bias = torch.tensor([[2.0, 1, 0, -1]]), torch.tensor([[0.0, 4, 4, 0]])
    levelled = level(bias, logits, torch.tensor([[False, False, True, False]]), torch.tensor([[temperature]]))
    before, after = ((x / temperature).softmax(-1)[0] for x in (logits, logits + levelled))
    assert float(after[2]) == pytest.approx(float(before[2]), rel=1e-4)
    assert after[1] > before[1]


BUSY = {"window": 5, "wlr_patience": 2, "dscu_patience": 1, "theta": 12}


@pytest.mark.parametrize(
    "name",
    ["llama", "wide", "sliding", "softcap", "learned", "opt", "gptj", "local", "alibi", "experts",
     "hybrid", "recurrent"],
)  # fmt: skip
def test_every_architecture_gives_the_plain_reading(name, tiny, profile_of, prose):
    profile = profile_of(tiny(name), preset="paper", similarity_threshold=0.1, **BUSY)
    engine, _ = compare(profile, [prose[:3], prose[:40], prose[:100]], 14)
    assert engine.counts["window prefills"] >= 3
    assert isinstance(engine.runner.rows(), BatchedRows) == (name not in ("hybrid", "recurrent"))


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"wait_to_start": True},
        {"guidance": False},
        {"mps": False, "dscu": False, "wlr": False},
        {"candidates": 0, "restore_lambda": False},
    ],
    ids=str,
)
def test_the_default_preset_and_its_switches(values, tiny, profile_of, prose):
    profile = profile_of(tiny("sliding"), similarity_threshold=0.2, wlr_stride=3, **BUSY, **values)
    _, events = compare(profile, [prose[:3], prose[:40], prose[:100]], 20)
    assert bool(events["raise"]) == values.get("dscu", True)
    assert bool(events["reset"]) == values.get("wlr", True)


@pytest.mark.parametrize("model", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_real_models_give_the_plain_reading(model, profile_of, prose):
    values = {
        "similarity": "probabilities",
        "similarity_threshold": 0.5,
        **BUSY,
        "wlr_patience": 1,
        "window": 3,
    }
    _, events = compare(profile_of(model, preset="paper", **values), [prose[:11], prose[:30]], 9)
    assert events["slide"]
    assert events["reset"]
