"""Comparison of a migrated database with the table definitions."""

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from voxskim.catalog.db.tables import metadata


def list_schema_differences(connection):
    """The word index is created by dialect-specific DDL, so `metadata` does not describe it."""

    def include_name(name, object_type, parent_names):
        return not (
            name and (name.startswith("word_index") or name.endswith(("lexemes", "toast_padding")))
        )

    context = MigrationContext.configure(connection, opts={"include_name": include_name})
    return compare_metadata(context, metadata)
