"""The tables. Times are seconds since 1970 on the database's clock, so no time zone can shift them."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
    }
)

# SQLite numbers rows by itself only for a key of exactly this type.
Serial = BigInteger().with_variant(Integer, "sqlite")


def required(name: str, *args: Any, **kwargs: Any) -> Column[Any]:
    return Column(name, *args, nullable=False, **kwargs)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


# Name an encrypted column "sealed…": that is how a change of the master secret finds it.
secrets = Table(
    "secrets",
    metadata,
    Column("name", Text, primary_key=True),
    required("sealed", LargeBinary),
)

profiles = Table(
    "profiles",
    metadata,
    Column("name", Text, primary_key=True),
    required("scheme", Text),
    required("state", Text),  # active, retired or disabled
    Column("default_for", Text, unique=True),  # generate or embed
    Column("successor", Text),
    required("format", JSON),
    required("settings", JSON),
    required("created", Double),
    required("sealed_key", LargeBinary),
    required("sealed_calibration", LargeBinary),
    Column("tokenizer", Text),
    info={"noun": "profile"},
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    required("role", Text),
    required("sha256", Text, unique=True),
    required("created", Double),
    Column("expires", Double),
    Column("revoked", Double),
    required("requests_per_minute", Integer),
    required("queued_jobs", Integer),
    required("queued_items", BigInteger),
    info={"noun": "token"},
)

admin_log = Table(
    "admin_log",
    metadata,
    Column("id", Serial, primary_key=True),
    required("time", Double),
    required("caller", Text),
    required("action", Text),
    required("details", JSON),
    required("outcome", Text),  # started, done or failed
)

sessions = Table(
    "sessions",
    metadata,
    Column("sha256", Text, primary_key=True),  # of the console's cookie
    required("token_sha256", Text),
    required("expires", Double),
)

processes = Table(
    "processes",
    metadata,
    Column("name", Text, primary_key=True),
    required("serves", Text),  # a queue, or "dispatcher"
    required("slots", Integer),
    required("seen", Double),
)

# How often something went wrong, for the metrics.
incidents = Table(
    "incidents",
    metadata,
    Column("kind", Text, primary_key=True),
    required("number", BigInteger),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    required("kind", Text),
    required("state", Text),  # receiving, queued, running, done, failed or cancelled
    required("caller", Text),
    Column("corpus", Text),
    Column("schedule", Text),
    Column("due", Double),
    required("alpha", Double),
    required("spec", JSON),
    required("profiles", JSON),  # name → the marking settings at submission
    required("lane", Text),  # interactive, bulk, or local for a job that its command runs
    required("total", BigInteger),
    required("open_chunks", Integer),
    Column("error", Text),
    required("created", Double),
    Column("finished", Double),
    required("has_inputs", Boolean),
    Column("report", JSON(none_as_null=True)),  # a finished audit's account of the whole corpus
    Column("idempotency_key", Text),
    Column("request_sha256", Text),
    UniqueConstraint("schedule", "due"),
    partial_index(
        "jobs_by_key", "caller", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True
    ),
    partial_index("jobs_unfinished", "caller", "total", "finished", where="finished IS NULL"),
    partial_index(
        "jobs_never_overlap", "corpus", where="corpus IS NOT NULL AND finished IS NULL", unique=True
    ),
    partial_index("jobs_by_corpus", "corpus", "created", where="corpus IS NOT NULL"),
    Index("jobs_by_caller", "caller", "created"),
    Index("jobs_by_time", "created"),
    partial_index("jobs_with_inputs", "finished", where="has_inputs"),
)

# What a job's summary and q-values need from all its rows, worked out once when it ends.
digests = Table(
    "digests",
    metadata,
    Column("job", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("finished", Double, primary_key=True),
    required("body", Text),
)

# Kept apart from `chunks`, because SQLite rewrites a whole row to renew its lease.
inputs = Table(
    "inputs",
    metadata,
    Column("job", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("piece", Integer, primary_key=True, autoincrement=False),
    required("sealed", LargeBinary),
)

chunks = Table(
    "chunks",
    metadata,
    Column("id", Serial, primary_key=True),
    required("job", Text, ForeignKey("jobs.id")),
    required("queue", Text),
    required("lane", Text),
    required("start", BigInteger),  # it holds the job's items at positions start ≤ position < stop
    required("stop", BigInteger),
    required("items", Integer),
    required("state", Text),  # held, pending, leased, done or cancelled
    required("attempts", Integer, server_default="0"),
    required("fence", Integer, server_default="0"),
    required("errors", Integer, server_default="0"),
    Column("published", Double),
    Column("lease_ends", Double),
    Column("holder", Text),  # the supervised process that has yet to account for its attempt
    Index("chunks_of_job", "job", "state", "start"),
    Index("chunks_in_line", "state", "queue", "lane", "start", "id"),
    sqlite_autoincrement=True,  # A stale message or lease must never match a later chunk.
)

NOTABLE = "(z_score >= 2.0 OR log_p <= -4.0)"

# One row for each item and profile. Rows are only added, except that a retry marks an error superseded.
results = Table(
    "results",
    metadata,
    Column("id", Serial, primary_key=True),
    required("created", Double),
    required("job", Text),
    required("kind", Text),
    required("caller", Text),
    Column("corpus", Text),
    required("position", BigInteger),
    required("rank", Integer),  # 0 for the item's smallest p, or its only row
    required("superseded", Boolean),
    required("document", Text),
    Column("source", Text),
    Column("line", BigInteger),
    Column("sha256", Text),
    Column("file_sha256", Text),
    required("document_key", BigInteger),  # see results.lookup_key
    Column("sha256_key", BigInteger),
    Column("file_sha256_key", BigInteger),
    Column("profile", Text),
    required("verdict", Text),
    required("alpha", Double),
    Column("z_score", Double),
    Column("log_p", Double),
    required("p_bin", Integer),  # see bins.py
    Column("scored", BigInteger),
    Column("green", BigInteger),
    Column("sketch", LargeBinary),
    Column("detail", Text),  # JSON: spans, hidden characters, the reason for an error
    Column("output", Text),  # JSON: a generated or embedded text, with how it was made
    partial_index("results_of_item", "job", "position", "rank", where="NOT superseded", unique=True),
    Index("results_by_time", "created", "id"),
    Index("results_by_job", "job", "created", "id"),
    Index("results_by_caller", "caller", "created", "id"),
    Index("results_by_profile", "profile", "created", "id"),
    Index("results_by_verdict", "verdict", "created", "id"),
    # An index on p itself would be written at random places.
    Index("results_by_p", "p_bin", "created", "rank", "log_p", "z_score"),
    Index("results_by_document", "document_key"),
    Index("results_by_sha256", "sha256_key"),
    partial_index("results_by_file_sha256", "file_sha256_key", where="file_sha256_key IS NOT NULL"),
    partial_index("results_by_corpus", "corpus", "created", "id", where="corpus IS NOT NULL"),
    partial_index("results_marked_here", "kind", "created", "id", where="kind <> 'detect'"),
    partial_index("results_made_here", "sha256", where="kind <> 'detect'"),
    partial_index("results_notable", "created", "id", "z_score", "log_p", where=NOTABLE),
)

# Running counts of current results, so that no summary reads them. "" stands for none, and as `job` for all.
tallies = Table(
    "tallies",
    metadata,
    required("job", Text),
    required("day", Integer),
    required("kind", Text),
    required("caller", Text),
    required("corpus", Text),
    required("profile", Text),
    required("top", Boolean),
    required("verdict", Text),
    required("z_bin", Integer),
    required("p_bin", Integer),
    required("number", BigInteger),
    UniqueConstraint(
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

corpora = Table(
    "corpora",
    metadata,
    Column("name", Text, primary_key=True),
    required("location", Text),
    required("alpha", Double),
    required("read", JSON),
    required("created", Double),
    info={"noun": "corpus"},
)

# Versions of a corpus's files. An audit stages one for each file that it rereads or finds gone, and
# they replace the current ones only when it finishes: a broken-off audit swallows no change.
corpus_files = Table(
    "corpus_files",
    metadata,
    Column("id", Serial, primary_key=True),
    required("corpus", Text),
    required("path", Text),
    required("job", Text),
    required("current", Boolean),
    Column("previous", BigInteger),
    Column("stamp", Text),  # size and time; none for a file that is gone
    Index("corpus_files_by_path", "corpus", "current", "path"),
    sqlite_autoincrement=True,
)

UNSETTLED = "verdict IN ('error', 'watermarked', 'possible')"

corpus_documents = Table(
    "corpus_documents",
    metadata,
    required("file", BigInteger),
    required("document", Text),
    Column("source", Text),
    Column("line", BigInteger),
    Column("sha256", Text),
    required("verdict", Text),
    Column("profile", Text),
    required("job", Text),  # with `position`, the result that this verdict comes from
    required("position", BigInteger),
    Index("corpus_documents_of_file", "file", "document"),
    partial_index("corpus_documents_unsettled", "file", where=UNSETTLED),
)

changes = Table(
    "changes",
    metadata,
    Column("id", Serial, primary_key=True),
    required("job", Text, ForeignKey("jobs.id")),
    required("change", Text),  # flagged, cleared, changed or gone
    required("document", Text),
    Column("source", Text),
    required("verdict", Text),
    required("position", BigInteger),
    Index("changes_of_job", "job", "id"),
)

schedules = Table(
    "schedules",
    metadata,
    Column("name", Text, primary_key=True),
    required("corpus", Text, ForeignKey("corpora.name")),
    required("cron", Text),
    required("timezone", Text),
    Column("due", Double),  # none while paused
    info={"noun": "schedule"},
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("name", Text, primary_key=True),
    required("audits_only", Boolean),
    required("sealed_url", LargeBinary),  # Such addresses often hold a password.
    required("sealed_secret", LargeBinary),
    info={"noun": "webhook"},
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    required("webhook", Text, ForeignKey("webhooks.name", ondelete="CASCADE")),
    required("event", JSON),
    required("attempts", Integer),
    required("created", Double),
    Column("due", Double),  # none once given up
    Column("error", Text),
    Index("outbox_by_due", "due"),
)
