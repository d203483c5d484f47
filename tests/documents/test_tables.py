import csv
import gzip
import hashlib
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wiremark.core.documents import (
    Document,
    Part,
    ReadOptions,
    json_tables,
    plan,
    plan_documents,
    plan_stream,
    read,
    walk,
)
from wiremark.core.errors import WiremarkError, validate

ROWS = [
    ("007", "The café’s owner said, “soon”; it costs £5."),
    ("007", 'Two\nlines and a "quote"'),
    ("1.50", "x"),
]


def pairs(items):
    return [(item.id, item.text if isinstance(item, Document) else item.reason) for item in items]


def table(rows=ROWS, header=("id", "text"), **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows([header, *rows])
    return buffer.getvalue()


def uploaded(name, data, **values):
    options = ReadOptions(**values)
    return [item for part in plan_stream(name, io.BytesIO(data), options) for item in read(part, options)]


CSVS = {
    "clean": table(),
    "semicolons": table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "separator line": "sep=;\n" + table(delimiter=";"),
    "byte-order mark": table().encode("utf-8-sig"),
    "title": "Essays, spring term\n\n" + table(),
    "padded title": "Essays;\n" + table(delimiter=";"),
    "empty rows": table([(), ROWS[0], ("", ""), *ROWS[1:], ("", " ")]),
    "header case": table(header=("ID", " Text ")),
    "windows-1252": table().encode("cp1252"),
    "utf-16": table(delimiter="\t").encode("utf-16"),
    "old mac line ends": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
}


@pytest.mark.parametrize("form", CSVS)
def test_csv_forms_give_the_clean_result(saved, form):
    assert pairs(saved("t.csv", CSVS[form])) == ROWS


def test_bad_csv_rows_fail_alone(saved):
    items = saved(
        "t.csv", 'id,text\n1,"two\nlines"\n2,cut, here\n3,\n4,"odd"quote\n5,fine\n6,"open\n7,lost\n'
    )
    assert [item.line for item in items] == [2, 4, 5, 6, 7, 8]
    for item, word in zip(pairs(items), ["two", "3 cells", "empty", "quote", "fine", "line 9"], strict=True):
        assert word in item[1]


def test_single_column_keeps_commas_and_tsv_keeps_bare_quotes(saved):
    assert pairs(saved("t.csv", "text\none, two; three\n")) == [("t.csv:2", "one, two; three")]
    items = saved("t.tsv", 'id\ttext\n1\t"Never closed\n2\t"Yes," she said\n3\tlast\n')
    assert pairs(items) == [("1", '"Never closed'), ("2", '"Yes," she said'), ("3", "last")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "body,type\nsecret words,text\nmore,html\n"),
        ("t.jsonl", '{"body": "secret words"}\n{"body": "more"}\n'),
        ("t.json", '{"a": {"body": "secret words"}, "b": ["more"]}'),
    ],
)
def test_table_without_text_column(saved, scan, name, content):
    [error] = saved(name, content)
    assert "no column named 'text'" in error.reason
    assert "secret" not in error.reason
    [whole] = scan(".")
    assert {"secret words", "more"} <= set(whole.text.splitlines())
    assert whole.file_sha256 == hashlib.sha256(content.encode()).hexdigest()


@pytest.mark.parametrize(
    ("name", "content"), [("t.csv", "Key,Body\nk,b\n"), ("t.jsonl", '{"Key":"k","Body":"b"}')]
)
def test_named_columns(saved, name, content):
    assert pairs(saved(name, content, text_column="body", id_column="key")) == [("k", "b")]
    assert "no column named 'ref'" in saved(name, content, text_column="body", id_column="ref")[0].reason


IDS = ['"007"', "1.50", "1e3", "123456789012345678901234567890", "7", "7", "true"]


@pytest.mark.parametrize(("name", "frame", "gap"), [("t.jsonl", "%s", "\n"), ("t.json", "[%s]", ",")])
def test_json_ids_survive_as_typed(saved, name, frame, gap):
    items = saved(name, frame % gap.join(f'{{"id": {id}, "text": "a"}}' for id in IDS))
    assert [item.id for item in items] == [id.strip('"') for id in IDS]


def test_bad_json_lines_fail_alone(saved):
    lines = [
        b'{"text": "a", "score": NaN}',
        b"  ",
        b'{"text": "secret',
        b'{"text": "caf\xe9"}',
        b'{"id": "x\\u0000\\ud800", "text": "b\\ud800"}',
        b'{"text": ["secret"]}',
        b"[" * 5000,
        b'{"Text": "\xe2\x80\x9cc\xe2\x80\x9d"}',
    ]
    items = saved("t.jsonl", b"\r\n".join(lines))
    assert [item.line for item in items] == [1, 3, 4, 5, 6, 7, 8]
    assert (items[3].id, items[3].text) == ("x\\x00\\ud800", "b\ufffd")
    for (_, found), word in zip(
        pairs(items), ["a", "JSON", "encoding", "b", "list", "deep", "“c”"], strict=True
    ):
        assert word in found
        assert "secret" not in found


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_json_encodings(saved, name, encoding):
    lines = "\n".join(json.dumps({"id": id, "text": text}, ensure_ascii=False) for id, text in ROWS)
    assert pairs(saved(name, lines.encode(encoding))) == ROWS


def test_json_shapes(saved):
    wrapped = {"version": 2, "train": [{"text": "a"}], "test": [{"text": "b"}]}
    assert pairs(saved("t.json", json.dumps(wrapped))) == [("t.json:1", "a"), ("t.json:2", "b")]
    assert [item.text for item in saved("t.json", '["a", "b"]')] == ["a", "b"]
    assert [item.text for item in saved("t.jsonl", '[\n{"text": "a"},\n{"text": "b"}]')] == ["a", "b"]
    first, error = saved("t.json", '[{"text": "a"},\n')
    assert first.text == "a"
    assert "line 2" in error.reason


@given(
    st.lists(st.tuples(st.text("01a.,\"'", min_size=1), st.text().filter(str.strip)), min_size=1),
    st.integers(1, 50),
)
def test_any_rows_survive_any_cut(rows, size):
    records = [{"id": id, "text": text} for id, text in rows]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_tables, "PART_BYTES", size)
        assert pairs(uploaded("t.json", json.dumps(records, indent=1).encode())) == rows
        assert pairs(uploaded("t.jsonl", "\n".join(map(json.dumps, records)).encode())) == rows
    assert pairs(uploaded("t.csv", table(rows, quoting=csv.QUOTE_ALL).encode(), encoding="utf-8")) == rows


def test_large_json_lines_is_shared_by_range(tmp_path):
    path, options = tmp_path / "t.jsonl", ReadOptions()
    path.write_text("".join(json.dumps({"text": "w" * (1 + n // 5)}) + "\n\n" for n in range(6000)))
    [file] = walk(str(path), options)
    parts = list(plan(file, options, carry=False))
    assert all(len(part.dump()) < 400 and part.size < 1.1 * 2**20 and part.count <= 2000 for part in parts)
    found = [read(part, options) for part in parts]
    assert list(map(len, found)) == [part.count for part in parts]
    assert [item.line for items in found for item in items] == list(range(1, 12000, 2))

    path.write_text("changed")
    [error] = read(parts[1], options)
    assert "changed" in error.reason
    assert error.line == parts[1].line


def test_rows_before_a_cut_are_kept(saved):
    data = gzip.compress(
        table([(n, hashlib.sha256(b"%d" % n).hexdigest() * 9) for n in range(9000)]).encode()
    )
    *rows, error = saved("t.csv.gz", data[:-9000])
    assert [row.id for row in rows] == list(map(str, range(len(rows))))
    assert f"nothing after line {rows[-1].line} was read" in error.reason


def test_every_sheet_is_read(saved):
    book = openpyxl.Workbook()
    for row in (["Essays"], [], ["ID", "Text"], [7, "a_x000D_b"], [], [1.5, "c"], [12, None]):
        book.active.append(row)
    book.active["A4"].number_format, book.active["A6"].number_format = "000", "0.00"
    for row in (["text"], ["d"]):
        (book["More"] if "More" in book else book.create_sheet("More")).append(row)
    book.create_sheet("Blank")
    book.create_sheet("Notes").append(["Some", "remarks"])
    book.save(buffer := io.BytesIO())
    assert pairs(saved("t.xlsx", buffer.getvalue())) == [
        ("007", "a\rb"),
        ("1.50", "c"),
        ("12", "the text is empty"),
        ("t.xlsx#More:2", "d"),
        ("t.xlsx#Notes", "Some\nremarks"),
    ]


def test_parquet(saved):
    columns = {"ID": [2**62 + 1, None], "Text": ["a", "b"], "seed": [1, 2]}
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer := io.BytesIO())
    expected = [(str(2**62 + 1), "a"), ("t.parquet:2", "b")]
    assert pairs(saved("t.parquet", buffer.getvalue())) == expected
    assert [item.fields for item in saved("t.parquet", buffer.getvalue(), keep_fields=True)] == [
        {"seed": 1},
        {"seed": 2},
    ]


def test_prompts_keep_their_fields(saved):
    messages = [{"role": "user", "content": "Hi"}]
    rows = [{"messages": messages}, {"id": 1, "prompt": "Go", "seed": 2**70, "top_p": 0.5}, {"seed": 1}]
    for name in ("t.jsonl", "t.json"):
        chat, prompt, error = saved(
            name, "\n".join(map(json.dumps, rows)), text_column="prompt", keep_fields=True
        )
        assert (chat.text, chat.fields) == ("", {"messages": messages})
        assert (prompt.text, prompt.fields) == ("Go", {"seed": 2**70, "top_p": 0.5})
        assert "prompt" in error.reason


def test_standard_input():
    assert pairs(uploaded("-", b'\n{"text": "a"}\n{"id": 4, "text": "b"}')) == [("-:2", "a"), ("4", "b")]
    assert pairs(uploaded("-", b"{braces} in prose\n")) == [("-", "{braces} in prose\n")]
    assert pairs(uploaded("-", b"")) == [("-", "the file is empty")]


def test_documents_in_memory():
    documents = [Document("é" * 5000 + str(n), " " if n else "a\ud800", "request") for n in range(2500)]
    items = [
        item for part in plan_documents(documents) for item in read(Part.load(part.dump()), ReadOptions())
    ]
    assert items[0].text == "a\ufffd"
    assert items[1].reason == "the text is empty"
    assert len({item.id for item in items}) == 2500
    assert max(len(item.id.encode()) for item in items) <= 1000


@pytest.mark.parametrize("values", [{"encoding": "klingon"}, {"encoding": "base64"}, {"column": "a"}])
def test_bad_options_are_refused(values):
    with pytest.raises(WiremarkError, match="unknown"):
        validate(ReadOptions, values)
