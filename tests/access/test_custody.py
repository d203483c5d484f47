"""Backups, rotating the master secret, and moving profiles."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr
from sqlalchemy import LargeBinary, select

from harness import marked, plain
from wiremark.core.vault import Vault, WrongSecret
from wiremark.db import schema
from wiremark.service import (
    Conflict,
    Detect,
    NewCorpus,
    NewToken,
    NewWebhook,
    Passphrase,
    ProfileFile,
    ProfileImport,
    WiremarkError,
    connect,
    profiles,
    rotation,
)
from wiremark.service.local import LocalClient
from wiremark.service.runner import run_next
from wiremark.service.settings import Settings
from wiremark.service.tokens import authenticate

PHRASE = SecretStr("a café's long passphrase")


def sealed_values(store):
    with store.db.read() as connection:
        return [
            value
            for table in schema.metadata.tables.values()
            for column in table.c
            if column.name.startswith("sealed")
            for value in connection.scalars(select(column))
        ]


def opens(secret, value):
    try:
        return bool(Vault(secret).reseal(value))
    except WiremarkError:
        return False


def fill(client):
    """Something of every sealed kind. Returns a queued job whose one text is marked."""
    client.add_webhook(NewWebhook(name="hook", url="http://127.0.0.1:9/", audits_only=True))
    client.report_key()
    return client.submit(marked(client.store, "main", 1), Detect()).id


@given(st.binary(), st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_a_value_opens_only_under_its_label(value, label):
    old = Vault("old")
    moved = Vault("new", old.keys).reseal(old.seal(value, label))
    assert Vault("new").open(moved, label) == value
    for vault, sealed, name in ((old, moved, label), (Vault("new"), moved, label + "x"), (old, value, label)):
        with pytest.raises(WiremarkError):
            vault.open(sealed, name)


def test_every_binary_column_is_sealed_or_known_not_to_be():
    binary = [
        c for table in schema.metadata.tables.values() for c in table.c if isinstance(c.type, LargeBinary)
    ]
    assert [str(column) for column in binary if not column.name.startswith("sealed")] == ["results.sketch"]


def test_rotation_leaves_nothing_to_the_old_secret(client, database, cli, home):
    job, key, old = fill(client), client.report_key(), (home / "master.key").read_text().strip()
    before = sealed_values(client.store)
    cli("secret", "rotate")
    new, after = (home / "master.key").read_text().strip(), sealed_values(client.store)
    assert len(after) == len(before) == 7
    assert {(opens(old, value), opens(new, value)) for value in after} == {(False, True)}
    on_disk = b"".join(path.read_bytes() for path in home.glob("wiremark.db*"))
    assert not any(value[-16:] in on_disk for value in before)
    assert [path.read_text().strip() for path in home.glob("master.key.*")] == [old]
    assert stat.S_IMODE((home / "master.key").stat().st_mode) == 0o600
    # This process was running all along, and picks the new file up.
    assert opens(new, client.store.vault.seal(b"x", "x"))
    with connect() as fresh:
        assert (fresh.wait(job).verdicts, fresh.report_key()) == ({"watermarked": 1}, key)
        assert fresh.list_webhooks()[0].host == "127.0.0.1"


@pytest.mark.parametrize("step", ["_switch", "os.link", "os.replace", "flush", "Vault.reseal"])
def test_a_crash_at_any_step_of_a_rotation_loses_nothing(client, home, monkeypatch, step):
    job, old = fill(client), (home / "master.key").read_text().strip()
    link, calls = os.link, []

    def crash(*arguments):
        calls.append(arguments)
        if step == "os.link" and len(calls) % 2:  # The first one creates the next secret.
            return link(*arguments)
        raise KeyboardInterrupt

    for _ in range(2):
        with monkeypatch.context() as patch:
            patch.setattr(f"{rotation.__name__}.{step}", crash)
            with pytest.raises(KeyboardInterrupt):
                rotation.rotate_secret(client.caller)
        with connect() as fresh:
            assert all(map(fresh.store.vault.reseal, sealed_values(fresh.store)))
    with connect() as fresh:
        rotation.rotate_secret(fresh.caller)
        assert not any(opens(old, value) for value in sealed_values(fresh.store))
        assert fresh.wait(job).verdicts == {"watermarked": 1}


def test_a_process_with_the_old_secret_stops_and_harms_nothing(client, database, cli, home, monkeypatch):
    job, new = fill(client), home.with_name("new.key")
    new.write_text("n" * 40)
    monkeypatch.setenv("WIREMARK_MASTER_SECRET", (home / "master.key").read_text().strip())
    with connect() as stale:
        in_flight = stale.store.vault.seal(b"sealed before, stored after", "label")
        assert "give a file" in cli("secret", "rotate", status=2).stderr
        cli("secret", "rotate", "--new-secret-file", new)
        cli("secret", "rotate", "--new-secret-file", new)  # As after a crash.
        for action in (lambda: stale.submit("text", Detect()), lambda: run_next(stale.store, job)):
            with pytest.raises(WrongSecret, match="last rotated"):
                action()
    monkeypatch.setenv("WIREMARK_MASTER_SECRET", new.read_text())
    with connect() as fresh:
        assert fresh.store.vault.open(in_flight, "label") == b"sealed before, stored after"
        assert fresh.wait(job).verdicts == {"watermarked": 1}


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
def test_a_backup_restored_on_a_new_home_detects_old_marks(
    client, database, target, cli, home, request, monkeypatch, tmp_path
):
    (folder := tmp_path / "corpus").mkdir()
    (folder / "a.txt").write_text(text := marked(client.store, "main", 2))
    client.add_corpus(NewCorpus(name="c", location=str(folder)))
    client.audit("c")
    client.rotate_profile("main")
    [scanned], token = client.detect(text), client.create_token(NewToken(name="app", role="auditor")).token
    waiting, history = fill(client), list(client.history())
    cli("backup", "saved")
    assert "exists" in cli("backup", "saved", status=2).stderr
    assert "in use" in cli("restore", "saved", status=2).stderr
    assert (home / "master.key").read_bytes().strip() not in Path("saved").read_bytes()

    monkeypatch.setenv("WIREMARK_HOME", str(new_home := tmp_path / "new"))
    url = request.getfixturevalue("postgres").new_database() if target == "postgresql" else ""
    monkeypatch.setenv("WIREMARK_DATABASE_URL", url)
    assert "cannot be read" in cli("restore", "saved", status=2).stderr
    (new_home / "master.key").write_text("x" * 40)
    assert "does not open" in cli("restore", "saved", status=2).stderr
    shutil.copy(home / "master.key", new_home)
    cli("restore", "saved")
    with connect() as restored:
        assert (list(restored.history()), authenticate(restored.store, token).name) == (history, "app")
        [again] = restored.detect(text)
        assert (again.verdict, again.profile, again.z_score) == ("watermarked", "main", scanned.z_score)
        assert restored.wait(waiting).verdicts == {"watermarked": 1}
        restored.remove_webhook("hook")
        assert restored.audit("c").report.flagged == 0
        assert restored.report_key() == client.report_key()


def test_a_damaged_backup_is_refused(client, cli, tmp_path):
    cli("backup", "saved")
    for data in (b"", b"not a database" * 100, Path("saved").read_bytes()[:300_000]):
        Path("damaged").write_bytes(data)
        assert "damaged" in cli("restore", "damaged", status=2).stderr


def test_a_profile_moves_to_another_store(client, cli, monkeypatch, tmp_path, ssgw_profile):
    text = marked(client.store, "main", 1)
    client.make_default_profile("main")
    assert "no passphrase" in cli("profile", "export", "main", status=2).stderr
    monkeypatch.setenv("WIREMARK_PASSPHRASE", "short")
    assert "12" in cli("profile", "export", "main", status=2).stderr
    monkeypatch.setenv("WIREMARK_PASSPHRASE", PHRASE.get_secret_value())
    cli("profile", "export", "main", "--output", "main.json")
    monkeypatch.setenv("WIREMARK_HOME", str(tmp_path / "other"))
    [first], [second] = (cli("profile", "import", "main.json", "--json").rows for _ in range(2))
    assert (first, first["default_for"]) == (second, "generate")
    with connect() as other:
        assert profiles.load(other.store, "main") == profiles.load(client.store, "main")
        assert [row.verdict == "watermarked" for row in other.detect([text, plain(1)])] == [True, False]
    assert "is not a profile" in cli("profile", "import", "-", input="{}", status=2).stderr


def test_a_stored_file_of_version_1_imports_and_replaces_no_key(client, remote, ssgw_profile):
    file = ProfileFile(**json.loads(Path(__file__).with_name("profile-1.json").read_text()))
    server = remote()
    for changes, message in (
        ({"passphrase": SecretStr("another passphrase")}, "passphrase is wrong"),
        ({"file": file.model_copy(update={"name": "renamed"})}, "damaged"),
        ({"file": file.model_copy(update={"wiremark_profile": 2})}, "upgrade"),
        ({"name": "main"}, "another key"),
    ):
        with pytest.raises(WiremarkError, match=message):
            server.import_profile(ProfileImport(**{"passphrase": PHRASE, "file": file} | changes))
    decomposed = SecretStr(PHRASE.get_secret_value().replace("é", "e\u0301"))
    info = server.import_profile(ProfileImport(passphrase=decomposed, file=file))
    assert (info.name, info.state, info.format) == ("pinned", "retired", {"version": 1, "gamma": 0.25})
    with LocalClient(Settings.load()) as fresh:
        assert [profiles.load(fresh.store, name).key for name in ("pinned", "main")] == [
            bytes(range(32)),
            ssgw_profile.key,
        ]
    exported = server.export_profile("pinned", Passphrase(passphrase=PHRASE))
    with pytest.raises(Conflict, match="already has that profile"):
        server.import_profile(ProfileImport(passphrase=PHRASE, file=exported, name="twin"))
