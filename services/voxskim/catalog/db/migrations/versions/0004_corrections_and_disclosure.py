"""Add the tables and columns for turn corrections, redactions and digit challenges.

Like every migration, this uses native ALTER TABLE only.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "challenges",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("principal", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), autoincrement=False, nullable=True),
        sa.Column("digits", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("language", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("expires_at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "speaker_id"], ["speakers.case_id", "speakers.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "redactions",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("start_seconds", sa.Double(), autoincrement=False, nullable=False),
        sa.Column("end_seconds", sa.Double(), autoincrement=False, nullable=False),
        sa.Column("reason", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("author", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("removed", sa.Boolean(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "turn_corrections",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("change_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("speaker_ids", sa.JSON(), autoincrement=False, nullable=False),
        sa.Column("locked_turns", sa.JSON(), autoincrement=False, nullable=False),
        sa.Column("pending", sa.Boolean(), autoincrement=False, nullable=False),
        sa.Column("snapshot", sa.JSON(), autoincrement=False, nullable=True),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "change_id"),
        sqlite_with_rowid=True,
    )
    op.drop_index(op.f("recordings_by_time"), table_name="recordings")
    op.create_index(
        "recordings_by_time",
        "recordings",
        ["case_id", "started_at", "id", "enrollment", "withheld", "state"],
    )
    op.create_index(
        "recordings_by_id",
        "recordings",
        ["case_id", "id", "enrollment", "withheld", "started_at", "state"],
    )
    op.add_column(
        "tombstones", sa.Column("turn_transfers", sa.JSON(), server_default="[]", nullable=False)
    )
