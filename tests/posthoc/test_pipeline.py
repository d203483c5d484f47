import json
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wiremark.core.errors import WiremarkError
from wiremark.core.posthoc import pipeline
from wiremark.core.posthoc.editing import article, labels_survive, match_capitals, splice, substitute
from wiremark.core.posthoc.embedding import prepare
from wiremark.core.posthoc.pipeline import (
    PIECE,
    PIPELINE,
    SETTING,
    cached_pipeline,
    load_pipeline,
    parse,
    pieces,
)
from wiremark.core.posthoc.protection import lock_structure
from wiremark.core.posthoc.request import EmbedOptions


def parsed(text, *protect):
    return prepare([(text, lock_structure(text))], EmbedOptions(protect=list(protect)))[0]


def swap(text, old, new):
    start = text.text.index(old)
    return substitute(text, start, start + len(old), new)


@given(st.text("ab. ", min_size=1, max_size=12), st.integers(0, 3 * PIECE))
def test_pieces_are_bounded_and_add_up(unit, length):
    text = (unit * length)[:length]
    assert "".join(pieces(text)) == text
    assert max(map(len, pieces(text))) <= PIECE


def test_a_long_text_keeps_its_offsets():
    text = ("The old mill stands by the river. " * 320).strip()
    short, long = parse(["Hello there.", text])
    assert (short.text, long.text) == ("Hello there.", text)
    assert all(text.startswith(token.text, token.idx) for token in long)
    assert [token.dep_ for token in long[-8:-4]] == ["det", "amod", "nsubj", "ROOT"]


def test_another_version_or_a_wrong_folder_is_refused(tmp_path, monkeypatch):
    shutil.copytree(load_pipeline().path, tmp_path / "other")
    meta = tmp_path / "other/meta.json"
    meta.write_text(json.dumps(json.loads(meta.read_text()) | {"version": "3.8.1"}))
    for folder, message in (("other", "found the spaCy pipeline en_core_web_sm-3.8.1"), ("none", SETTING)):
        monkeypatch.setenv(SETTING, str(tmp_path / folder))
        with pytest.raises(WiremarkError, match=message):
            load_pipeline.__wrapped__()


def test_a_release_is_fetched_once_and_a_failure_leaves_nothing(tmp_path, monkeypatch):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, code="-", size="-"):
            requests.append(code)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr("spacy.about.__download_url__", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(pipeline.shutil, "which", lambda _: None)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        with pytest.raises(WiremarkError, match=f"404.*{SETTING}"):
            cached_pipeline()
        (tmp_path / PIPELINE).mkdir()
        with zipfile.ZipFile(tmp_path / PIPELINE / f"{PIPELINE}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"en_core_web_sm/{PIPELINE}/config.cfg", "[nlp]")
        with ThreadPoolExecutor(4) as pool:
            folders = set(pool.map(lambda _: cached_pipeline(), range(4)))
        server.shutdown()
    assert requests == [404, 200]
    assert [(folder / "config.cfg").read_text() for folder in folders] == ["[nlp]"]


@pytest.mark.parametrize(
    "phrase",
    [
        *("an hour", "an honest", "an unusual", "an unimportant", "an uninformed", "an urgent", "an onerous"),
        *("an upper", "an utter", "an early", "a useful", "a unique", "a unanimous", "a usual", "a one-off"),
        *("a European", "a huge", "a ubiquitous", "a uniform", "a once"),
    ],
)
def test_articles(phrase):
    assert article(phrase.split()[1]) == phrase.split()[0]


@pytest.mark.parametrize(
    ("like", "expected"), [("big", "huge"), ("Big", "Huge"), ("BIG", "HUGE"), ("A", "Huge")]
)
def test_capitals(like, expected):
    assert match_capitals("huge", like) == expected


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("A big dog barked.", "big", "enormous", "An enormous dog barked."),
        ("It is an **easy** task.", "easy", "simple", "It is a **simple** task."),
        ("Give the data big margins.", "big", "ample", "Give the data ample margins."),
    ],
)
def test_the_article_follows_the_substitute(before, old, new, after):
    assert splice(before, swap(parsed(before), old, new)) == after


def test_a_substitute_that_needs_a_protected_article_changed_is_refused():
    text = parsed("It was quite a big dog.", "quite a")
    assert swap(text, "big", "enormous") is None
    assert swap(text, "big", "large") is not None
    assert swap(parsed("Vitamin A helps the eyes."), "helps", "aids") is None


def test_an_edit_never_swallows_a_line_end_or_hidden_character():
    text = parsed("we did it in order\nto win a bi\u200bg prize")
    assert swap(text, "in order to", "to") is None
    assert swap(text, "big", "large") is None


def test_labels():
    text = parsed("It rained all day. She bought a big house near the sea.")
    trials = [
        ("big", "enormous"),
        ("bought", "purchased"),
        ("bought", "buys"),
        ("near", "and"),
        ("near", "close to"),
    ]
    assert labels_survive([(text, swap(text, *trial)) for trial in trials]) == [
        True,
        True,
        False,
        False,
        True,
    ]
