import gzip
import io
import os
import subprocess
import sys
import zipfile

import pyarrow.parquet
import pytest

from harness import marked, plain
from wiremark.core.documents import Document, ReadOptions, json_tables, limits, plan, read, walk
from wiremark.core.errors import WiremarkError
from wiremark.evaluation.benchmarks.writers import WRITERS, zipped
from wiremark.service import NewCorpus

OPTIONS = ReadOptions()


def outcomes(items):
    return [(item.id, item.text if isinstance(item, Document) else item.kind) for item in items]


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["c/b.txt", "c/a/README", "c/a/deep/x.md", "c/drafts/y.txt", "c/z.png", "c-secret/key.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name[-5:])
    return tmp_path / "c"


def test_everything_in_a_folder_is_accounted_for(corpus, scan):
    (corpus / "inside.txt").symlink_to("b.txt")
    (corpus / "loop").symlink_to(".")
    (corpus / "nowhere.txt").symlink_to("gone.txt")
    (corpus / "outside.txt").symlink_to("../c-secret/key.txt")
    (corpus / "program").write_bytes(bytes(100))
    (corpus / os.fsdecode(b"\xff.txt")).write_text("odd")
    os.mkfifo(corpus / "pipe.txt")
    assert outcomes(scan("c/")) == [
        ("c/a/README", "EADME"),
        ("c/a/deep/x.md", "/x.md"),
        ("c/b.txt", "b.txt"),
        ("c/drafts/y.txt", "y.txt"),
        ("c/inside.txt", "b.txt"),
        ("c/loop", "link"),
        ("c/nowhere.txt", "error"),
        ("c/outside.txt", "link"),
        ("c/pipe.txt", "special"),
        ("c/program", "binary"),
        ("c/z.png", "png"),
        ("c/\\udcff.txt", "odd"),
    ]


@pytest.mark.parametrize(
    ("globs", "kept"),
    [
        ({"include": ["*.txt"]}, ["b.txt", "drafts/y.txt"]),
        ({"include": ["**/*.txt"], "exclude": ["drafts/"]}, ["b.txt"]),
        ({"include": ["a"]}, ["a/README", "a/deep/x.md"]),
        ({"include": ["a/**/README"]}, ["a/README"]),
        ({"exclude": ["deep/**", "drafts/*", "/README", "*.PNG"]}, ["a/README", "b.txt"]),
    ],
)
def test_globs(corpus, globs, kept):
    files = list(walk("c", ReadOptions(**globs)))
    assert [file.relative for file in files if not file.problem] == kept
    assert {file.problem.kind for file in files if file.problem} == {"excluded"}


def test_unreadable_folder_is_named_as_one(corpus, monkeypatch):
    def scandir(path, real=os.scandir):
        if path.endswith("drafts"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    # Permissions don't hold back root, which tests may run as.
    monkeypatch.setattr(os, "scandir", scandir)
    [folder] = [file for file in walk("c", OPTIONS) if file.problem]
    assert (folder.relative, folder.is_folder, folder.problem.kind) == ("drafts", True, "folder")
    with pytest.raises(WiremarkError, match="Permission denied"):
        walk("c/drafts", OPTIONS)


@pytest.mark.parametrize("location", ["missing", "", "nul\0", "nonsense://a", "memory://missing"])
def test_unreachable_location(corpus, location):
    with pytest.raises(WiremarkError):
        walk(location, OPTIONS)


def test_a_link_put_in_after_planning_is_not_followed(corpus):
    [file] = walk("c/b.txt", OPTIONS)
    [part] = plan(file, OPTIONS, carry=False)
    (corpus / "b.txt").rename(corpus.parent / "moved.txt")
    (corpus / "b.txt").symlink_to("../moved.txt")
    assert "changed" in read(part, OPTIONS)[0].reason


def test_archives(saved, tmp_path):
    members = {
        "../up.txt": b"up",
        "in.zip": zipped({"t.xlsx": WRITERS["xlsx"]("cell"), "t.jsonl.gz": gzip.compress(b'{"text":"row"}')}),
        "bad.pdf": b"junk",
        "a.tar.gz": b"any",
        "drafts/a.txt": b"a",
        "__MACOSX/._a.txt": bytes(9),
    }
    with zipfile.ZipFile(buffer := io.BytesIO(zipped(members)), "a") as archive:
        link = zipfile.ZipInfo("link.txt")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, "elsewhere.txt")
    assert outcomes(saved("a.zip", buffer.getvalue(), exclude=["drafts"])) == [
        ("a.zip/../up.txt", "up"),
        ("1", "cell"),
        ("a.zip/in.zip/t.jsonl.gz:1", "row"),
        ("a.zip/bad.pdf", "error"),
        ("a.zip/a.tar.gz", "tar"),
        ("a.zip/drafts/a.txt", "excluded"),
        ("a.zip/__MACOSX/._a.txt", "helper"),
        ("a.zip/link.txt", "link"),
    ]
    assert os.listdir(tmp_path) == ["a.zip"]


def test_include_reaches_into_a_folders_archives(saved, scan):
    saved("a.zip", zipped({"a.txt": b"a", "b.md": b"b"}))
    assert outcomes(scan(".", include=["*.zip"])) == [("./a.zip/a.txt", "a"), ("./a.zip/b.md", "b")]
    assert outcomes(scan(".", include=["*.txt"])) == [("./a.zip/a.txt", "a"), ("./a.zip/b.md", "excluded")]


def test_nesting_limit(saved):
    data = zipped({"a.txt": b"deep"})
    for _ in range(limits.NESTING - 1):
        data = zipped({"a.zip": data})
    assert saved("a.zip", data)[0].text == "deep"
    assert "limit of 4" in saved("a.zip", zipped({"a.zip": data}))[0].reason


def test_expansion_limit(saved, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", limits.MB)
    rows = b'{"text": "a"}\n' * 400_000
    pyarrow.parquet.write_table(pyarrow.table({"text": ["a" * 9999] * 999}), repeated := io.BytesIO())
    half = zipped({"a.txt": b"a" * 700_000})
    for name, data in {"a.jsonl.gz": gzip.compress(rows), "a.zip": zipped({"a.jsonl": rows})}.items():
        [error] = saved(name, data)
        assert "unpacks to more" in error.reason
    assert "unpacks to more" in saved("a.parquet", repeated.getvalue())[-1].reason
    assert "unpacks to more" in saved("a.zip", zipped({"1.zip": half, "2.zip": half}))[1].reason


def test_size_limits(saved, scan, monkeypatch):
    with open("large.txt", "wb") as file:
        file.truncate(limits.TEXT_BYTES + 1)
    assert "limit of 64 MB" in scan("large.txt")[0].reason

    monkeypatch.setattr(json_tables, "TEXT_BYTES", limits.MB)
    first, error, last = saved(
        "a.jsonl", b'{"text":"a"}\n{"text":"%b"}\n{"text":"z"}' % (b"w" * 3 * limits.MB)
    )
    assert (first.text, error.line, last.text, last.line) == ("a", 2, "z", 3)
    assert "larger than the limit" in error.reason


def test_import_loads_no_format_library():
    heavy = "{'charset_normalizer', 'fsspec', 'lxml', 'openpyxl', 'pyarrow', 'pypdfium2', 'selectolax'}"
    code = f"import sys, wiremark.core.documents; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    import boto3
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="corpus")
    yield lambda key, data: client.put_object(Bucket="corpus", Key=key, Body=data)
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_s3(bucket, scan):
    bucket("docs/", b"")
    bucket("docs/a?b::c #1.txt", b"odd name")
    bucket("docs/sub/t.jsonl", b'{"id":1,"text":"row"}\n' * 2001)
    bucket("docs/t.parquet", WRITERS["parquet"]("column"))
    bucket("docs-other/b.txt", b"outside")
    expected = [("s3://corpus/docs/a?b::c #1.txt", "odd name"), *[("1", "row")] * 2001, ("1", "column")]
    assert outcomes(scan("s3://corpus/docs/")) == expected
    assert outcomes(scan("s3://corpus/docs/t.parquet")) == [("1", "column")]
    assert len(list(walk("s3://corpus", OPTIONS))) == 4

    before = next(walk("s3://corpus/docs", OPTIONS))
    [part] = plan(before, OPTIONS, carry=False)
    bucket("docs/a?b::c #1.txt", b"new name")
    assert next(walk("s3://corpus/docs", OPTIONS)).mtime != before.mtime
    assert "changed" in read(part, OPTIONS)[0].reason
    for missing in ("s3://corpus/none", "s3://no-bucket"):
        with pytest.raises(WiremarkError, match="no such"):
            walk(missing, OPTIONS)


def test_an_s3_corpus_is_audited_again_only_where_it_changed(bucket, client):
    for name in ("a", "b"):
        bucket(f"audited/{name}.txt", plain(name).encode())
    client.add_corpus(NewCorpus(name="bucket", location="s3://corpus/audited"))
    assert client.audit("bucket").report.new == 2
    bucket("audited/b.txt", marked(client.store, "main", 1).encode())
    [row] = client.results(client.audit("bucket").id)
    assert (row.id, row.verdict) == ("s3://corpus/audited/b.txt", "watermarked")
