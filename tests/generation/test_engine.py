import copy
import math
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from wiremark.core.detection.detector import Detector
from wiremark.core.errors import WiremarkError
from wiremark.core.generation.engine import Engine
from wiremark.core.generation.request import Generated, Message, Request
from wiremark.core.generation.rows import BatchedRows
from wiremark.core.scores import Verdict

SMALL = "HuggingFaceTB/SmolLM2-135M"


def ask(prompt, tokens=12, seed=1, **options):
    return Request(prompt=prompt, seed=seed, min_new_tokens=tokens, max_new_tokens=tokens, **options)


def mixed(prose):
    options = [{}, {"temperature": 0.7, "top_k": 5}, {"top_k": 0, "top_p": 0.9}, {"temperature": 0}]
    return [ask(prose[: 3 + 41 * i], 30 - 7 * (i % 4), i, **options[i % 4]) for i in range(7)]


def drain(engine):
    finished = []
    while engine.busy:
        finished += engine.step()
    return dict(finished)


def test_a_seed_gives_the_same_text_alone_and_in_any_batch(engine, prose):
    alone = [engine.generate([request])[0] for request in mixed(prose)]
    assert engine.generate(mixed(prose)) == alone
    engine.max_batch = 3
    assert engine.generate(mixed(prose)[::-1]) == alone[::-1]


def test_a_drawn_seed_is_reported_and_repeats_the_text(engine):
    first, second = engine.generate([ask("The ferry", seed=None)] * 2)
    assert first.text != second.text
    assert engine.generate([ask("The ferry", seed=first.seed)]) == [first]


def test_waiting_requests_join_as_others_leave(engine):
    engine.max_batch = 2
    assert (engine.room, engine.busy, engine.step()) == (2, False, [])
    for tag, tokens in [("short", 2), ("long", 9), ("late", 3)]:
        engine.submit(tag, ask("The ferry", tokens))
    assert engine.room == 0
    ends = {tag: step for step in range(1, 10) for tag, _ in engine.step()}
    assert ends == {"short": 2, "late": 5, "long": 9}
    assert (engine.room, engine.busy) == (2, False)


def test_cancelling_leaves_the_others_as_they_were(engine, prose):
    expected = engine.generate(mixed(prose))
    engine.max_batch = 4
    for tag, request in enumerate([*mixed(prose), Request(prompt="")]):
        engine.submit(tag, request)
    engine.cancel(7)
    engine.step()
    engine.cancel(0)
    engine.cancel(6)
    assert drain(engine) == {tag: expected[tag] for tag in range(1, 6)}


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (Request(prompt=" \n"), "empty"),
        (Request(messages=[]), "empty"),
        (Request(prompt="ferry ☃ " * 600), "context of 512"),
        (ask("The ferry", 600), "at least 600 new"),
        (Request(prompt="x" * 1_000_001), "limit is 1,000,000"),
        (Request.model_construct(prompt="half \ud800"), "surrogate"),
        (Request(prompt="Hello", system="Be brief."), "no chat template"),
        (Request(messages=[Message(role="user", content="Hello")]), "no chat template"),
    ],
)
def test_a_bad_request_fails_alone(engine, request_, cause):
    bad, good = engine.generate([request_, ask("The ferry")])
    assert isinstance(bad, WiremarkError)
    assert cause in str(bad)
    assert good.tokens == 12


def test_a_text_stops_where_the_context_ends(tiny, profile_of, prose):
    engine = Engine(profile_of(tiny("learned")), "cpu")
    room = 128 - len(engine.runner.tokenizer(prose[:250]).input_ids)
    [result] = engine.generate([Request(prompt=prose[:250], seed=1, min_new_tokens=room)])
    assert (result.tokens, result.finish_reason) == (room, "context")


def test_tokens_beyond_the_vocabulary_are_never_drawn(tiny, profile_of):
    engine, drawn = Engine(profile_of(tiny("wide"), "kgw"), "cpu"), []
    engine.marker.advance = lambda sequence, token, notes: drawn.append(token)
    engine.generate([ask("The ferry", 60, top_k=0, temperature=5)])
    assert len(drawn) == 60
    assert max(drawn) < len(engine.runner.tokenizer) < engine.runner.width


def test_a_short_prompt_does_not_pay_a_prefill_at_every_step(tiny, profile_of):
    engine = Engine(profile_of(tiny("llama"), similarity_threshold=-1), "cpu")
    [result] = engine.generate([ask("The", 200)])
    assert 1 <= engine.counts["window prefills"] <= 8
    assert result.guided_share == 1


def fail_when(monkeypatch, too_much):
    logits = BatchedRows.logits

    def limited(self, contexts):
        result = logits(self, contexts)
        if too_much(contexts):
            torch.empty(2**60, dtype=torch.uint8)
        return result

    monkeypatch.setattr(BatchedRows, "logits", limited)


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_text(engine, prose, monkeypatch):
    expected = engine.generate(mixed(prose))
    failures = []

    def too_much(contexts):
        failures.append(len(contexts) > 4 and contexts[next(iter(contexts))].length > 8)
        return failures[-1]

    fail_when(monkeypatch, too_much)
    assert engine.generate(mixed(prose)) == expected
    assert any(failures)
    assert engine.room == engine.max_batch


def test_a_request_that_never_fits_fails_alone(engine, prose, monkeypatch):
    fail_when(monkeypatch, lambda contexts: any(context.length > 80 for context in contexts.values()))
    before, large, after = engine.generate([ask("The ferry"), ask(prose), ask("The ferry")])
    assert "out of memory" in str(large)
    assert isinstance(before, Generated)
    assert before == after


def test_the_batch_follows_free_memory(engine, monkeypatch):
    [two] = engine.runner.cache_bytes(4, 20).values()
    monkeypatch.setattr("wiremark.core.generation.runner.memory", lambda device: (two / 0.59, 2**40))
    for tag in range(5):
        engine.submit(tag, ask("The ferry", 2))
    assert engine.step() == []
    assert engine.room == 0
    assert len(engine.step()) == 2
    assert len(drain(engine)) == 3
    large, small = engine.generate([ask("The ferry", 500), ask("The ferry", 2)])
    assert "out of memory" in str(large)
    assert small.tokens == 2


def test_logits_that_are_not_numbers_fail_one_text(tiny, profile_of):
    model, tokenizer = (auto.from_pretrained(tiny("llama")) for auto in (AutoModelForCausalLM, AutoTokenizer))
    model.get_input_embeddings().weight.data[tokenizer("~").input_ids] = math.nan
    engine = Engine.from_model(profile_of(tiny("llama")), model, tokenizer)
    engine.max_batch = 2
    good = [ask("The ferry", 6), ask("A", 6)]
    bad, *others = engine.generate([ask("The old ferry ~ should run"), *good])
    assert "not numbers" in str(bad)
    assert others == engine.generate(good)


def test_a_loaded_model_is_left_as_it_was(tiny, profile_of):
    profile, folder = profile_of(tiny("learned")), tiny("learned")
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    before = copy.deepcopy(model.train())
    marked = Engine.from_model(profile, model, tokenizer).generate([ask("The ferry")])
    assert marked == Engine(profile, "cpu").generate([ask("The ferry")])
    assert all(layer.training for layer in model.modules())
    assert (repr(model), model.config) == (repr(before), before.config)
    torch.testing.assert_close(model.state_dict(), before.state_dict(), atol=0, rtol=0)
    tokens = torch.tensor([[5, 6, 7]])
    model(tokens, labels=tokens).loss.backward()
    assert all(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_lower_precisions_mark_too(precision, tiny, profile_of, prose):
    engine = Engine(profile_of(tiny("llama"), precision=precision), "cpu")
    assert isinstance(engine.runner.rows(), BatchedRows)
    assert [result.tokens for result in engine.generate([ask(prose, 60), ask("The", 20)])] == [60, 20]


def test_unusable_models_and_profiles_are_refused(tiny, profile_of, tmp_path):
    profile = profile_of(tiny("llama"))
    for changed, cause in [
        (replace(profile, settings={"model": str(tmp_path)}), "cannot load the model"),
        (replace(profile, settings={"model": SMALL}), "not the one stored"),
        (replace(profile, scheme="synonym"), "marks existing text"),
        (profile_of(tiny("encoder")), "causal language model"),
    ]:
        with pytest.raises(WiremarkError, match=cause):
            Engine(changed, "cpu")


@pytest.mark.parametrize(("scheme", "guided"), [("ssgw", 1), ("kgw", 0)])
def test_a_real_model_writes_marks_that_only_their_key_finds(scheme, guided, profile_of, prose):
    profile = profile_of(SMALL, scheme)
    [result] = Engine(profile, "cpu").generate([ask(prose[:95], 70)])
    assert (result.score.verdict, result.guided_share) == (Verdict.WATERMARKED, guided)
    assert Detector([profile]).check([result.text]) == [result.score]
    assert Detector([replace(profile, key=bytes(32))]).check([result.text])[0].verdict is Verdict.WEAK


def test_a_stop_string_ends_the_text_before_it(profile_of, prose):
    engine = Engine(profile_of(SMALL), "cpu")
    [whole] = engine.generate([ask(prose[:95], 14)])
    stop = whole.text[22:29]
    [cut] = engine.generate([ask(prose[:95], 14, stop=["☃", stop])])
    assert (cut.text, cut.finish_reason) == (whole.text.partition(stop)[0], "stop")
    assert cut.tokens < whole.tokens


def test_a_chat_model_answers_ends_and_does_not_bend_forced_text(profile_of):
    engine = Engine(profile_of(f"{SMALL}-Instruct"), "cpu")
    question, options = "What is the capital of France?", {"temperature": 0, "max_new_tokens": 30}
    system = Message(role="system", content="Answer in one short sentence.")
    first, second = engine.generate(
        [
            Request(prompt=question, system=system.content, **options),
            Request(messages=[system, Message(role="user", content=question)], **options),
        ]
    )
    assert first.text == second.text == "The capital of France is Paris."
    assert first.finish_reason == "end"
    assert first.score.verdict is not Verdict.WATERMARKED
