import json

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from wiremark.core.canonical import canonical
from wiremark.core.errors import WiremarkError
from wiremark.core.green import GreenFunction, KeyedHash, pair_ids, stable_hash
from wiremark.core.scheme import Units
from wiremark.core.tokens import GreenTable, TokenReader, fetch_tokenizer

KEY = bytes(range(32))
IDS = np.array([0, 1, 2**63, 2**64 - 1], np.uint64)


def test_stored_vectors(profile):
    assert stable_hash("mark") == 14366544596555685990
    assert KeyedHash(KEY)(IDS).tolist() == [
        16081362550743074053,
        11138551404065427513,
        14057870593102032146,
        12087774925060435487,
    ]
    colours = GreenFunction(KEY, 0.25).green(Units(np.arange(64, dtype=np.uint64)))
    assert np.packbits(colours).tobytes().hex() == "603ac14008004329"
    assert TokenReader(profile.tokenizer).read(["Mark my words."])[0].ids.tolist() == [
        2998363846923545165,
        938928835760909154,
        7456783906625778741,
    ]


@pytest.mark.parametrize("gamma", [0.25, 0.5])
def test_colours_are_fair_and_unrelated(gamma):
    hashes = np.array([stable_hash(str(number)) for number in range(400)], np.uint64)
    for ids in pair_ids(hashes[:, None], hashes), np.arange(160_000, dtype=np.uint64).reshape(400, 400):
        one, other = (GreenFunction(key, gamma).green(Units(ids)) - gamma for key in (KEY, KEY[::-1]))
        assert abs(one.mean()) < 0.005
        for second in (
            other,
            np.roll(one, 1, 0),
            np.roll(one, 1, 1),
            np.roll(one.T, 1, 0),
            one.T * (1 - np.eye(400)),
        ):
            assert abs((one * second).mean()) < 0.004


@pytest.mark.parametrize(
    "model", ["HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2", "google/flan-t5-small"]
)
def test_the_table_gives_the_detectors_colours(model, make_profile, prose):
    profile = make_profile(tokenizer=fetch_tokenizer(model))
    tokenizer = Tokenizer.from_str(profile.tokenizer)
    text = prose.replace("é", "e")
    tokens = tokenizer.encode(" " + text, add_special_tokens=False).ids
    tokens = torch.tensor([token for token in tokens if tokenizer.id_to_token(token) != "▁"])
    size = tokenizer.get_vocab_size()
    table = GreenTable(profile, size + 100, "cpu")(tokens[:-1])
    detected = GreenFunction(profile.key, 0.25).green(TokenReader(profile.tokenizer).read([text])[0])
    assert table[torch.arange(len(table)), tokens[1:]].tolist() == detected.tolist()
    assert not table[:, size:].any()
    assert table[:, :size].float().mean() == pytest.approx(0.25, abs=0.005)


def test_line_ends_and_curly_quotes_cost_no_evidence(profile):
    text = "He left.\n\nThe door said “shut” – so it shut."
    tokenizer = Tokenizer.from_str(profile.tokenizer)
    tokens = torch.tensor(
        [token for token in tokenizer.encode(text).ids if tokenizer.decode([token]).strip()]
    )
    table = GreenTable(profile, tokenizer.get_vocab_size(), "cpu")(tokens[:-1])
    units = TokenReader(profile.tokenizer).read([canonical(text).text])[0]
    detected = GreenFunction(profile.key, 0.25).green(units)
    assert table[torch.arange(len(table)), tokens[1:]].tolist() == detected.tolist()


def test_truncation_padding_and_special_tokens_change_nothing(profile, prose):
    altered = Tokenizer.from_str(profile.tokenizer)
    altered.enable_truncation(1)
    altered.enable_padding(length=8)
    plain = json.loads(profile.tokenizer) | {"added_tokens": []}
    text = f"{prose} <|endoftext|>"
    read = [TokenReader(each).read([text])[0].ids.tolist() for each in (altered.to_str(), json.dumps(plain))]
    assert read[0] == read[1]


def test_slices_and_a_full_cache_change_nothing(profile, prose, monkeypatch):
    texts = [prose, "", "字" * 2000, prose[::-1]]
    reader = TokenReader(profile.tokenizer)
    expected = [
        (units.ids.tolist(), reader.locate(text).tolist())
        for text, units in zip(texts, reader.read(texts), strict=True)
    ]
    monkeypatch.setattr("wiremark.core.tokens._SLICE", 50)
    monkeypatch.setattr("wiremark.core.tokens._CACHED_WORDS", 20)
    assert [(reader.read([text])[0].ids.tolist(), reader.locate(text).tolist()) for text in texts] == expected
    assert all(len(ids) == len(places) for ids, places in expected)


def test_a_word_that_the_tokenizer_refuses_spoils_no_later_text():
    reader = TokenReader(Tokenizer(WordLevel({" a": 0, " b": 1})).to_str())
    with pytest.raises(Exception, match="UNK"):
        reader.read(["a c"])
    assert len(reader.read(["a b a"])[0].ids) == 2


def test_a_folder_without_a_tokenizer_is_named(tmp_path):
    with pytest.raises(WiremarkError, match=f"tokenizer of model '{tmp_path}'"):
        fetch_tokenizer(str(tmp_path))


def test_a_missing_model_is_named():
    with pytest.raises(WiremarkError, match="tokenizer of model 'no/such/model'"):
        fetch_tokenizer("no/such/model")
