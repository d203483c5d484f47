import pytest

from wiremark.core.documents import Part, ReadOptions, plan, read, walk


@pytest.fixture
def scan():
    """Reads a location as a job does, and checks that carried parts and parts in place agree."""

    def scan(location, **values):
        options = ReadOptions(**values)
        results = []
        for carry in (False, True):
            parts = [
                part for file in walk(str(location), options) for part in plan(file, options, carry=carry)
            ]
            results.append([item for part in parts for item in read(Part.load(part.dump()), options)])
        assert results[0] == results[1]
        return results[0]

    return scan


@pytest.fixture
def saved(tmp_path, monkeypatch, scan):
    """Reads the content as a file with that name."""
    monkeypatch.chdir(tmp_path)

    def saved(name, content, **values):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return scan(name, **values)

    return saved
