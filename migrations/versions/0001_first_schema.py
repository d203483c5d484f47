"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

VIEW = """
CREATE VIEW result_history AS
SELECT id AS row_id, {time} AS time, job, kind, caller, corpus, document AS id, source, line, sha256,
       file_sha256, profile, rank = 0 AS strongest, verdict, alpha, z_score, log_p, scored, green, detail,
       superseded
FROM results
"""
TIMES = {
    "sqlite": "strftime('%Y-%m-%dT%H:%M:%fZ', created, 'unixepoch')",
    "postgresql": "to_timestamp(created)",
}


def upgrade() -> None:
    op.create_table(
        "admin_log",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("admin_log_pk")),
    )
    op.create_table(
        "corpora",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("location", sa.Text(), nullable=False),
        sa.Column("alpha", sa.Double(), nullable=False),
        sa.Column("read", sa.JSON(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("corpora_pk")),
    )
    op.create_table(
        "corpus_documents",
        sa.Column("file", sa.BigInteger(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("line", sa.BigInteger(), nullable=True),
        sa.Column("sha256", sa.Text(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=True),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
    )
    op.create_index("corpus_documents_of_file", "corpus_documents", ["file", "document"])
    op.create_index(
        "corpus_documents_unsettled",
        "corpus_documents",
        ["file"],
        sqlite_where=sa.text("verdict IN ('error', 'watermarked', 'possible')"),
        postgresql_where=sa.text("verdict IN ('error', 'watermarked', 'possible')"),
    )
    op.create_table(
        "corpus_files",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("corpus", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("current", sa.Boolean(), nullable=False),
        sa.Column("previous", sa.BigInteger(), nullable=True),
        sa.Column("stamp", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("corpus_files_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index("corpus_files_by_path", "corpus_files", ["corpus", "current", "path"])
    op.create_table(
        "incidents",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("kind", name=op.f("incidents_pk")),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("corpus", sa.Text(), nullable=True),
        sa.Column("schedule", sa.Text(), nullable=True),
        sa.Column("due", sa.Double(), nullable=True),
        sa.Column("alpha", sa.Double(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.Column("profiles", sa.JSON(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("total", sa.BigInteger(), nullable=False),
        sa.Column("open_chunks", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("finished", sa.Double(), nullable=True),
        sa.Column("has_inputs", sa.Boolean(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=True),
        sa.Column("idempotency_key", sa.Text(), nullable=True),
        sa.Column("request_sha256", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("jobs_pk")),
        sa.UniqueConstraint("schedule", "due", name=op.f("jobs_schedule_due_uq")),
    )
    op.create_index("jobs_by_caller", "jobs", ["caller", "created"])
    op.create_index(
        "jobs_by_corpus",
        "jobs",
        ["corpus", "created"],
        sqlite_where=sa.text("corpus IS NOT NULL"),
        postgresql_where=sa.text("corpus IS NOT NULL"),
    )
    op.create_index(
        "jobs_by_key",
        "jobs",
        ["caller", "idempotency_key"],
        unique=True,
        sqlite_where=sa.text("idempotency_key IS NOT NULL"),
        postgresql_where=sa.text("idempotency_key IS NOT NULL"),
    )
    op.create_index("jobs_by_time", "jobs", ["created"])
    op.create_index(
        "jobs_never_overlap",
        "jobs",
        ["corpus"],
        unique=True,
        sqlite_where=sa.text("corpus IS NOT NULL AND finished IS NULL"),
        postgresql_where=sa.text("corpus IS NOT NULL AND finished IS NULL"),
    )
    op.create_index(
        "jobs_unfinished",
        "jobs",
        ["caller", "total", "finished"],
        sqlite_where=sa.text("finished IS NULL"),
        postgresql_where=sa.text("finished IS NULL"),
    )
    op.create_index(
        "jobs_with_inputs",
        "jobs",
        ["finished"],
        sqlite_where=sa.text("has_inputs"),
        postgresql_where=sa.text("has_inputs"),
    )
    op.create_table(
        "processes",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("serves", sa.Text(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("seen", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("processes_pk")),
    )
    op.create_table(
        "profiles",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("scheme", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("default_for", sa.Text(), nullable=True),
        sa.Column("successor", sa.Text(), nullable=True),
        sa.Column("format", sa.JSON(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("sealed_key", sa.LargeBinary(), nullable=False),
        sa.Column("sealed_calibration", sa.LargeBinary(), nullable=False),
        sa.Column("tokenizer", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("profiles_pk")),
        sa.UniqueConstraint("default_for", name=op.f("profiles_default_for_uq")),
    )
    op.create_table(
        "results",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("corpus", sa.Text(), nullable=True),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("superseded", sa.Boolean(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("line", sa.BigInteger(), nullable=True),
        sa.Column("sha256", sa.Text(), nullable=True),
        sa.Column("file_sha256", sa.Text(), nullable=True),
        sa.Column("document_key", sa.BigInteger(), nullable=False),
        sa.Column("sha256_key", sa.BigInteger(), nullable=True),
        sa.Column("file_sha256_key", sa.BigInteger(), nullable=True),
        sa.Column("profile", sa.Text(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("alpha", sa.Double(), nullable=False),
        sa.Column("z_score", sa.Double(), nullable=True),
        sa.Column("log_p", sa.Double(), nullable=True),
        sa.Column("p_bin", sa.Integer(), nullable=False),
        sa.Column("scored", sa.BigInteger(), nullable=True),
        sa.Column("green", sa.BigInteger(), nullable=True),
        sa.Column("sketch", sa.LargeBinary(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("output", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("results_pk")),
    )
    op.create_index("results_by_caller", "results", ["caller", "created", "id"])
    op.create_index(
        "results_by_corpus",
        "results",
        ["corpus", "created", "id"],
        sqlite_where=sa.text("corpus IS NOT NULL"),
        postgresql_where=sa.text("corpus IS NOT NULL"),
    )
    op.create_index("results_by_document", "results", ["document_key"])
    op.create_index(
        "results_by_file_sha256",
        "results",
        ["file_sha256_key"],
        sqlite_where=sa.text("file_sha256_key IS NOT NULL"),
        postgresql_where=sa.text("file_sha256_key IS NOT NULL"),
    )
    op.create_index("results_by_job", "results", ["job", "created", "id"])
    op.create_index("results_by_p", "results", ["p_bin", "created", "rank", "log_p", "z_score"])
    op.create_index("results_by_profile", "results", ["profile", "created", "id"])
    op.create_index("results_by_sha256", "results", ["sha256_key"])
    op.create_index("results_by_time", "results", ["created", "id"])
    op.create_index("results_by_verdict", "results", ["verdict", "created", "id"])
    op.create_index(
        "results_made_here",
        "results",
        ["sha256"],
        sqlite_where=sa.text("kind <> 'detect'"),
        postgresql_where=sa.text("kind <> 'detect'"),
    )
    op.create_index(
        "results_marked_here",
        "results",
        ["kind", "created", "id"],
        sqlite_where=sa.text("kind <> 'detect'"),
        postgresql_where=sa.text("kind <> 'detect'"),
    )
    op.create_index(
        "results_notable",
        "results",
        ["created", "id", "z_score", "log_p"],
        sqlite_where=sa.text("(z_score >= 2.0 OR log_p <= -4.0)"),
        postgresql_where=sa.text("(z_score >= 2.0 OR log_p <= -4.0)"),
    )
    op.create_index(
        "results_of_item",
        "results",
        ["job", "position", "rank"],
        unique=True,
        sqlite_where=sa.text("NOT superseded"),
        postgresql_where=sa.text("NOT superseded"),
    )
    op.create_table(
        "secrets",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("secrets_pk")),
    )
    op.create_table(
        "sessions",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("token_sha256", sa.Text(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("sessions_pk")),
    )
    op.create_table(
        "tallies",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("corpus", sa.Text(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("top", sa.Boolean(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("z_bin", sa.Integer(), nullable=False),
        sa.Column("p_bin", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.UniqueConstraint(
            "job",
            "day",
            "kind",
            "caller",
            "corpus",
            "profile",
            "top",
            "verdict",
            "z_bin",
            "p_bin",
            name="tallies_uq",
        ),
    )
    op.create_table(
        "tokens",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=True),
        sa.Column("revoked", sa.Double(), nullable=True),
        sa.Column("requests_per_minute", sa.Integer(), nullable=False),
        sa.Column("queued_jobs", sa.Integer(), nullable=False),
        sa.Column("queued_items", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("tokens_pk")),
        sa.UniqueConstraint("sha256", name=op.f("tokens_sha256_uq")),
    )
    op.create_table(
        "webhooks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("audits_only", sa.Boolean(), nullable=False),
        sa.Column("sealed_url", sa.LargeBinary(), nullable=False),
        sa.Column("sealed_secret", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("webhooks_pk")),
    )
    op.create_table(
        "changes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("change", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name=op.f("changes_job_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("changes_pk")),
    )
    op.create_index("changes_of_job", "changes", ["job", "id"])
    op.create_table(
        "chunks",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("stop", sa.BigInteger(), nullable=False),
        sa.Column("items", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("fence", sa.Integer(), server_default="0", nullable=False),
        sa.Column("errors", sa.Integer(), server_default="0", nullable=False),
        sa.Column("published", sa.Double(), nullable=True),
        sa.Column("lease_ends", sa.Double(), nullable=True),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name=op.f("chunks_job_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("chunks_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index("chunks_in_line", "chunks", ["state", "queue", "lane", "start", "id"])
    op.create_index("chunks_of_job", "chunks", ["job", "state", "start"])
    op.create_table(
        "digests",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("finished", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name=op.f("digests_job_fk")),
        sa.PrimaryKeyConstraint("job", "finished", name=op.f("digests_pk")),
    )
    op.create_table(
        "inputs",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("piece", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name=op.f("inputs_job_fk")),
        sa.PrimaryKeyConstraint("job", "number", "piece", name=op.f("inputs_pk")),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("webhook", sa.Text(), nullable=False),
        sa.Column("event", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("due", sa.Double(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["webhook"], ["webhooks.name"], name=op.f("outbox_webhook_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("outbox_pk")),
    )
    op.create_index("outbox_by_due", "outbox", ["due"])
    op.create_table(
        "schedules",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("corpus", sa.Text(), nullable=False),
        sa.Column("cron", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("due", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["corpus"], ["corpora.name"], name=op.f("schedules_corpus_fk")),
        sa.PrimaryKeyConstraint("name", name=op.f("schedules_pk")),
    )
    op.execute(sa.text(VIEW.format(time=TIMES[op.get_bind().dialect.name]).replace(":", r"\:")))
