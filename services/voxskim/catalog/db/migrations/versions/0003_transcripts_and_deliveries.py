"""Add the tables and columns for transcripts, deliveries, case statistics and signed audit trails.

Like every migration, this uses native ALTER TABLE only.
"""

import sqlalchemy as sa
from alembic import op

from voxskim.catalog.db.word_index import create_word_index

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "case_statistics",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("setup", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("speaker_version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), autoincrement=False, nullable=True),
        sa.Column("sha256", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("sources", sa.JSON(), autoincrement=False, nullable=False),
        sa.Column("speaker_count", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_count", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("pair_count", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("confused_pair_count", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("stranger_naming_rate", sa.Double(), autoincrement=False, nullable=False),
        sa.Column("grade", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "id"),
        sqlite_with_rowid=True,
    )
    op.create_index("case_statistics_by_key", "case_statistics", ["case_id", "key"])
    op.create_table(
        "restored_marks",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("identity", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("sha256", sa.Text(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "identity"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "corrections",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("voice_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("start_seconds", sa.Double(), autoincrement=False, nullable=False),
        sa.Column("end_seconds", sa.Double(), autoincrement=False, nullable=False),
        sa.Column("previous_text", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("text", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("author", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), autoincrement=False, nullable=False),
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
        "lookup_keys",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "key", "recording_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("lookup_keys_by_recording", "lookup_keys", ["case_id", "recording_id"])
    op.create_table(
        "possible_matches",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("voice_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("llr", sa.Double(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id", "speaker_id"], ["speakers.case_id", "speakers.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "voice_id", "speaker_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("possible_matches_by_speaker", "possible_matches", ["case_id", "speaker_id"])
    op.create_table(
        "recording_fields",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("value", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("folded_name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("folded_value", sa.Text(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "speaker_alerts",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("voice_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id", "speaker_id"], ["speakers.case_id", "speakers.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "voice_id", "speaker_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("speaker_alerts_by_sequence", "speaker_alerts", ["case_id", "sequence"])
    op.create_index("speaker_alerts_by_speaker", "speaker_alerts", ["case_id", "speaker_id"])
    op.create_table(
        "transcripts",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("requested_language", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("model", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("model_digest", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("revision", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("transcribed_at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("terms", sa.Text(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id"),
        sqlite_with_rowid=True,
    )
    op.create_table(
        "voice_transcripts",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("voice_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("language", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("terms", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("words", sa.JSON(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "voice_id"),
        sqlite_with_rowid=True,
    )
    op.add_column(
        "audit_entries", sa.Column("related", sa.Text(), server_default="", nullable=False)
    )
    op.add_column(
        "cases", sa.Column("transcribe", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.create_index(
        "recording_stages_by_state",
        "recording_stages",
        ["case_id", "kind", "state", "recording_id"],
    )
    op.add_column("recordings", sa.Column("path", sa.Text(), server_default="", nullable=False))
    op.add_column(
        "recordings", sa.Column("raw_format", sa.LargeBinary(), autoincrement=False, nullable=True)
    )
    op.add_column(
        "recordings", sa.Column("corrected_fields", sa.JSON(), server_default="[]", nullable=False)
    )
    op.add_column(
        "recordings", sa.Column("second_file", sa.Text(), server_default="", nullable=False)
    )
    op.add_column(
        "recordings", sa.Column("second_sha256", sa.Text(), server_default="", nullable=False)
    )
    op.add_column(
        "recordings", sa.Column("second_size", sa.BigInteger(), server_default="0", nullable=False)
    )
    op.add_column(
        "recordings",
        sa.Column("second_original_key", sa.Text(), autoincrement=False, nullable=True),
    )
    op.add_column(
        "recordings", sa.Column("duplicate_of", sa.BigInteger(), autoincrement=False, nullable=True)
    )
    op.add_column(
        "recordings", sa.Column("call_id", sa.BigInteger(), autoincrement=False, nullable=True)
    )
    op.add_column(
        "recordings",
        sa.Column("requires_release", sa.Boolean(), server_default=sa.false(), nullable=False),
    )
    op.add_column(
        "recordings", sa.Column("admitted_under", sa.Text(), server_default="", nullable=False)
    )
    op.add_column(
        "recordings", sa.Column("admitted_at", sa.BigInteger(), server_default="0", nullable=False)
    )
    op.add_column(
        "recordings", sa.Column("released_by", sa.Text(), server_default="", nullable=False)
    )
    op.add_column(
        "recordings",
        sa.Column("transcribed", sa.Boolean(), server_default=sa.false(), nullable=False),
    )
    op.create_index("recordings_by_call_id", "recordings", ["case_id", "call_id"])
    op.create_index("recordings_by_sha256", "recordings", ["case_id", "sha256"])
    op.create_index(
        "recordings_by_transcribed",
        "recordings",
        ["case_id", "transcribed", "enrollment", "withheld", "state"],
    )
    op.add_column(
        "speakers", sa.Column("watched_since", sa.BigInteger(), server_default="0", nullable=False)
    )
    op.add_column(
        "tombstones", sa.Column("voice_ids", sa.JSON(), server_default="[]", nullable=False)
    )
    op.add_column("trails", sa.Column("signature", sa.Text(), server_default="", nullable=False))

    op.add_column(
        "setups", sa.Column("is_adaptive", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    create_word_index(op.get_bind())
    # Purge earlier erasures again, because they left old object versions, and copy the safeguards
    # of each case that is not erased (state 4) in their new form.
    op.execute("UPDATE tombstones SET settled = false")
    op.execute("UPDATE cases SET safeguards_copied = false WHERE state <> 4")
