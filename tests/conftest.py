import json
import os
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own store or server must stay out of reach.
for name in [name for name in os.environ if name.startswith("WIREMARK_") and name != "WIREMARK_SPACY_MODEL"]:
    del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    from harness import need
    from wiremark.evaluation import servers

    need("initdb")
    with servers.postgres("fsync=off") as server:
        yield server


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new, empty installation on the embedded default."""
    monkeypatch.setenv("WIREMARK_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, home, monkeypatch):
    """Runs a test on each database."""
    if request.param == "postgresql":
        monkeypatch.setenv("WIREMARK_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    return request.param


@pytest.fixture(scope="session")
def ssgw_profile():
    from harness import MODEL
    from wiremark.evaluation.findings import seeded_profile

    return replace(seeded_profile("ssgw", 7, {"model": MODEL}), name="main")


@pytest.fixture
def client(request, home, ssgw_profile):
    """A local client with the `ssgw` profile "main", on the `database` if the test asks for one."""
    from wiremark.service import connect, profiles

    if "database" in request.fixturenames:
        request.getfixturevalue("database")
    with connect() as client:
        profiles.save(client.store, ssgw_profile)
        yield client


@pytest.fixture
def cli(home):
    """Runs a command and checks its exit status. The result's `rows` are its JSON Lines."""
    from wiremark.cli.main import main

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(
            main, [str(word) for word in arguments], input=input, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        if "--json" in arguments or "--no-wait" in arguments:
            result.rows = [json.loads(line) for line in result.stdout_bytes.splitlines()]
        return result

    return run
