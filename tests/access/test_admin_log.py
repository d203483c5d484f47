import pytest
from pydantic import SecretStr

from wiremark.service import (
    Detect,
    LogQuery,
    NewCorpus,
    NewProfile,
    NewToken,
    NewWebhook,
    Passphrase,
    ProfileImport,
    Role,
    WiremarkError,
)
from wiremark.service.operation import Operation


def test_changes_are_logged_and_reads_are_not(client, database, remote, cli):
    server = remote("admin", "ops")
    server.create_token(NewToken(name="app", role="submitter", days=2))
    server.list_tokens()
    server.cancel(job := client.submit("text", Detect()).id)
    with pytest.raises(WiremarkError):
        server.disable_profile("nope")
    assert [
        (row["action"], row["outcome"], row["details"])
        for row in cli("log", "--caller", "ops", "--json").rows
    ][:2] == [
        ("disable_profile", "failed", {"name": "nope"}),
        ("cancel_job", "done", {"job": job, "result": {"id": job, "total": 1, "done": 0}}),
    ]
    page = server.log_page(LogQuery(action="create_token", limit=1))
    assert (page.rows[0].caller, page.rows[0].details["role"]) == ("ops", "submitter")
    [older] = server.log_page(LogQuery(action="create_token", cursor=page.next)).rows
    assert older.caller.startswith("local:")
    assert "disable_profile" in cli("log").stdout


def test_an_entry_is_written_before_its_action(client):
    seen = []
    Operation("POST", "/x", Role.ADMIN, lambda caller: seen.extend(client.log()))(client.caller)
    assert [entry.outcome for entry in (*seen, *client.log())] == ["started", "done"]


def test_the_log_holds_no_secret_and_no_text(client):
    phrase = SecretStr("hush hush hush")
    token = client.create_token(NewToken(name="app", role="admin")).token
    secret = client.add_webhook(NewWebhook(name="hook", url="http://u:hush@127.0.0.1:9/hush?hush")).secret
    exported = client.export_profile("main", Passphrase(passphrase=phrase))
    client.import_profile(ProfileImport(passphrase=phrase, file=exported))
    with pytest.raises(WiremarkError):
        client.create_profile(NewProfile(name="p", scheme="none", calibrate_on=["hush, a text"]))
    with pytest.raises(WiremarkError, match="password"):
        client.add_corpus(NewCorpus(name="c", location="memory://u:hush@bucket/folder?key=hush"))
    logged = "".join(entry.model_dump_json() for entry in client.log())
    assert logged.count('"action"') == 6
    assert "memory://bucket/folder" in logged
    assert [word for word in ("hush", token, secret, exported.encrypted[:20]) if word in logged] == []
