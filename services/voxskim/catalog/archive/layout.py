"""The members of a case archive, which is a ZIP file. docs/access.md describes the format."""

from voxskim.catalog.db.tables import CASE_CONTENT_TABLES, audit_entries, tombstones

FORMAT_NAME = "voxskim-case"
MANIFEST_MEMBER = "case.json"
OBJECT_MEMBER_PREFIX = "objects/"

ARCHIVED_TABLES = [*CASE_CONTENT_TABLES, tombstones, audit_entries]
"""Parents first. A change to these tables or their columns needs a step in `upgrades`."""

EXCLUDED_CASE_COLUMNS = frozenset(
    {"id", "uid", "name", "name_digest", "safeguards_version", "safeguards_copied"}
)


def build_table_member_name(table_name: str) -> str:
    return f"rows/{table_name}.jsonl"
