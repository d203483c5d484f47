"""Runs the migrations in the transaction that `Database.migrate` opened."""

from alembic import context

from wiremark.db.schema import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata, transactional_ddl=True)
context.run_migrations()
