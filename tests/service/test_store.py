import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from harness import MODEL, marked, plain
from wiremark.db import schema
from wiremark.db.database import REVISION
from wiremark.service import Detect, Generate, NewProfile, NotFound, Tuning, WiremarkError, connect, profiles


def test_migrations_give_the_schema(client, database):
    with client.store.db.read() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == REVISION


def test_racing_first_starts_agree(database):
    def start(_):
        with connect() as client:
            return client.store.vault.seal(b"x", "test")

    with ThreadPoolExecutor(4) as pool, connect() as client:
        assert {client.store.vault.open(sealed, "test") for sealed in pool.map(start, range(4))} == {b"x"}


def test_a_newer_store_is_refused(client):
    with client.store.db.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(WiremarkError, match="upgrade Wiremark"):
        connect()


def test_keys_and_texts_are_stored_encrypted(client, home, ssgw_profile):
    client.submit("a confidential finding " + plain(1), Detect())
    stored = b"".join(path.read_bytes() for path in home.glob("wiremark.db*"))
    for secret in (ssgw_profile.key, ssgw_profile.key.hex().encode(), b"confidential finding"):
        assert secret not in stored
    assert stat.S_IMODE((home / "master.key").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("secret", "message"), [(None, "cannot be read"), ("x" * 40, "does not open"), ("", "short")]
)
def test_a_lost_master_secret_is_an_error_and_is_not_replaced(client, home, secret, message):
    path = home / "master.key"
    path.unlink() if secret is None else path.write_text(secret)
    with connect() as again:
        with pytest.raises(WiremarkError, match=message):
            again.detect(plain(1))
        with pytest.raises(WiremarkError, match=message):
            again.create_profile(NewProfile(name="other", scheme="synonym"))
    assert (path.read_text() if path.exists() else None) == secret


def test_detect_never_creates_a_profile(home):
    with connect() as client:
        with pytest.raises(WiremarkError, match="no enabled profile"):
            client.detect(plain(1))
        assert client.list_profiles() == []


def test_rotation_keeps_old_marks_until_disabled(client, database):
    old = marked(client.store, "main", 1)
    client.make_default_profile("main")
    heir = client.rotate_profile("main")
    assert (heir.name, heir.default_for, heir.settings["model"]) == ("main.2", "generate", MODEL)
    new = marked(client.store, heir.name, 2)

    rows = client.detect([old, new])
    assert [(row.verdict, row.profile) for row in rows] == [
        ("watermarked", "main"),
        ("watermarked", "main.2"),
    ]
    assert [score.verdict == "watermarked" for score in rows[0].scores] == [True, False]
    with pytest.raises(WiremarkError, match=r"retired.*main\.2"):
        client.generate("Hello", Generate(profile="main"))

    client.disable_profile("main")
    assert client.detect(old)[0].verdict != "watermarked"
    assert client.enable_profile("main").state == "retired"
    assert client.detect(old)[0].z_score == rows[0].z_score


def test_a_job_keeps_the_settings_it_was_submitted_with(client):
    job = client.submit("Hello", Generate(profile="main"))
    tuned = client.tune_profile("main", Tuning(settings={"precision": "int8"}))
    assert tuned.settings["precision"] == "int8" != client.job(job.id).profiles["main"]["precision"]
    with pytest.raises(WiremarkError, match="gamma"):
        client.tune_profile("main", Tuning(settings={"gamma": 0.5}))


def test_mistaken_profiles_are_named(client):
    with pytest.raises(NotFound, match="unknown profile 'mian'; the profiles are main"):
        client.detect("text", Detect(profiles=["mian"]))
    with pytest.raises(WiremarkError, match="already exists"):
        client.create_profile(NewProfile(name="main", scheme="synonym"))
    with pytest.raises(WiremarkError, match="for generate, not embed"):
        profiles.for_marking(client.store, "embed", "main")


def test_the_view_serves_other_tools(client, database):
    [row] = client.detect(marked(client.store, "main", 1))
    with client.store.db.read() as connection:
        [seen] = connection.execute(select(text("* FROM result_history WHERE strongest"))).all()
    assert (seen.id, seen.verdict, seen.z_score) == ("1", "watermarked", row.z_score)
    assert str(seen.time).startswith(str(row.time.year))
