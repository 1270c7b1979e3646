"""Alembic's entry point. `Database.migrate_schema` passes the connection."""

from alembic import context

from voxskim.catalog.db.tables import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
