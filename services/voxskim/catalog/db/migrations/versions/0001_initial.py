"""Create the schema. Alembic generated this from `tables`."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "audit_entries",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("principal", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("resource", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("text_digest", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("salt", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("case_id", "sequence"),
    )
    op.create_index(
        "audit_entries_by_resource", "audit_entries", ["case_id", "resource", "sequence"]
    )
    op.create_table(
        "cases",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("name_digest", sa.Text(), nullable=False),
        sa.Column("display_name", sa.Text(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("authority", sa.LargeBinary(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.Column("retain_until", sa.BigInteger(), nullable=False),
        sa.Column("legal_hold", sa.Boolean(), nullable=False),
        sa.Column("time_zone", sa.Text(), nullable=False),
        sa.Column("phone_region", sa.Text(), nullable=False),
        sa.Column("setup", sa.Integer(), nullable=False),
        sa.Column("speaker_version", sa.Integer(), nullable=False),
        sa.Column("safeguards_version", sa.Integer(), nullable=False),
        sa.Column("safeguards_copied", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
        sa.UniqueConstraint("uid"),
    )
    op.create_table(
        "sweeps",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_sweeps_due_at"), "sweeps", ["due_at"])
    op.create_index(op.f("ix_sweeps_key"), "sweeps", ["key"])
    op.create_table(
        "trails",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("length", sa.BigInteger(), nullable=False),
        sa.Column("head", sa.Text(), nullable=False),
        sa.Column("keeps_text", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("case_id"),
    )
    op.create_table(
        "changes",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Integer(), nullable=False),
        sa.Column("label", sa.BigInteger(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("undone", sa.Boolean(), nullable=False),
        sa.Column("voice_count", sa.Integer(), nullable=False),
        sa.Column("record", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "id"),
    )
    op.create_table(
        "counters",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "grants",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("principal", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("role", sa.Integer(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "principal", "role"),
        sqlite_with_rowid=False,
    )
    op.create_index("grants_by_principal", "grants", ["principal"])
    op.create_table(
        "groups",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=True),
        sa.Column("ignored", sa.Boolean(), nullable=False),
        sa.Column("alert", sa.BigInteger(), nullable=True),
        sa.Column("alerted_at", sa.BigInteger(), nullable=True),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("voiceprint", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "id"),
    )
    op.create_index("groups_by_alert", "groups", ["case_id", "alert"])
    op.create_index("groups_by_ignored", "groups", ["case_id", "ignored", "number"])
    op.create_index("groups_by_number", "groups", ["case_id", "number"], unique=True)
    op.create_index("groups_by_version", "groups", ["case_id", "version"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject_id", sa.BigInteger(), nullable=False),
        sa.Column("recording_id", sa.BigInteger(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("rank", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("again", sa.Boolean(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("lease", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("plan", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("jobs_by_rank", "jobs", ["case_id", "service", "state", "rank"])
    op.create_index("jobs_by_recording", "jobs", ["case_id", "recording_id"])
    op.create_index("jobs_by_state", "jobs", ["state", "service"])
    op.create_index("jobs_by_subject", "jobs", ["case_id", "kind", "subject_id"], unique=True)
    op.create_table(
        "recordings",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("external_id", sa.Text(), nullable=False),
        sa.Column("enrollment", sa.Boolean(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("folded_file", sa.Text(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), nullable=False),
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("callee", sa.Text(), nullable=False),
        sa.Column("direction", sa.Integer(), nullable=False),
        sa.Column("metadata_version", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("original_key", sa.Text(), nullable=False),
        sa.Column("voices_key", sa.Text(), nullable=True),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("released", sa.Boolean(), nullable=False),
        sa.Column("withheld", sa.Boolean(), nullable=False),
        sa.Column("duration", sa.Double(), nullable=False),
        sa.Column("channels", sa.Integer(), nullable=False),
        sa.Column("speech", sa.Double(), nullable=False),
        sa.Column("longest_turn", sa.Double(), nullable=False),
        sa.Column("quality", sa.LargeBinary(), nullable=True),
        sa.Column("scored_setup", sa.Integer(), nullable=False),
        sa.Column("scored_version", sa.Integer(), nullable=False),
        sa.Column("listened", sa.Boolean(), nullable=False),
        sa.Column("relevant", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "id"),
        postgresql_with={"fillfactor": 45},
        sqlite_with_rowid=False,
    )
    op.create_index("recordings_by_callee", "recordings", ["case_id", "callee"])
    op.create_index("recordings_by_caller", "recordings", ["case_id", "caller"])
    op.create_index(
        "recordings_by_day", "recordings", ["case_id", "day", "enrollment", "withheld", "duration"]
    )
    op.create_index("recordings_by_identity", "recordings", ["case_id", "identity"], unique=True)
    op.create_index(
        "recordings_by_state", "recordings", ["case_id", "state", "enrollment", "withheld"]
    )
    op.create_index(
        "recordings_by_time",
        "recordings",
        ["case_id", "started_at", "id", "enrollment", "withheld"],
    )
    op.create_index("recordings_by_withheld", "recordings", ["case_id", "withheld"])
    op.create_table(
        "setups",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("fitted_sha256", sa.Text(), nullable=False),
        sa.Column("needs_features", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "speakers",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("display_name", sa.Text(), nullable=False),
        sa.Column("folded_name", sa.Text(), nullable=False),
        sa.Column("former_names", sa.JSON(), nullable=False),
        sa.Column("role", sa.Integer(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("sample_revision", sa.Integer(), nullable=False),
        sa.Column("model_key", sa.Text(), nullable=True),
        sa.Column("model_sha256", sa.Text(), nullable=False),
        sa.Column("model_version", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("similar", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("voiceprint", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "id"),
    )
    op.create_index("speakers_by_name", "speakers", ["case_id", "folded_name"], unique=True)
    op.create_index("speakers_by_state", "speakers", ["case_id", "state"])
    op.create_table(
        "tombstones",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("subject_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("with_voices", sa.Boolean(), nullable=False),
        sa.Column("settled", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "kind", "subject_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("tombstones_by_identity", "tombstones", ["case_id", "identity"])
    op.create_index("tombstones_by_settled", "tombstones", ["settled"])
    op.create_table(
        "contacts",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("first", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("second", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "first", "second", "recording_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("contacts_by_recording", "contacts", ["case_id", "recording_id"])
    op.create_table(
        "decisions",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("voice_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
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
    op.create_index("decisions_by_speaker", "decisions", ["case_id", "speaker_id"])
    op.create_table(
        "lockouts",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("rejections", sa.Integer(), nullable=False),
        sa.Column("locked_until", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "speaker_id"], ["speakers.case_id", "speakers.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "speaker_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "marks",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), nullable=True),
        sa.Column("speaker_id", sa.BigInteger(), nullable=True),
        sa.Column("phone_number", sa.Text(), nullable=True),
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
        sa.PrimaryKeyConstraint("case_id", "id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "notes",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("folded_text", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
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
        "samples",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), nullable=False),
        sa.Column("recording_id", sa.BigInteger(), nullable=False),
        sa.Column("voice_id", sa.BigInteger(), nullable=True),
        sa.Column("selection", sa.LargeBinary(), nullable=True),
        sa.Column("voices_key", sa.Text(), nullable=True),
        sa.Column("withheld", sa.Boolean(), nullable=False),
        sa.Column("trained", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("excerpts", sa.JSON(), nullable=False),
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
        sa.PrimaryKeyConstraint("case_id", "id"),
        sqlite_with_rowid=False,
    )
    op.create_index("samples_by_recording", "samples", ["case_id", "recording_id"])
    op.create_index("samples_by_speaker", "samples", ["case_id", "speaker_id"])
    op.create_table(
        "scores",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("voice_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("llr", sa.Double(), nullable=False),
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
    op.create_index("scores_by_speaker", "scores", ["case_id", "speaker_id"])
    op.create_table(
        "tags",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tag", sa.Text(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "tag"),
        sqlite_with_rowid=False,
    )
    op.create_index("tags_by_tag", "tags", ["case_id", "tag", "recording_id"])
    op.create_table(
        "thresholds",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("model_sha256", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "speaker_id"], ["speakers.case_id", "speakers.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "speaker_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "voiceprints",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("voice_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("voiceprint", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "voice_id"),
    )
    op.create_table(
        "voices",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("channel", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("longest_turn", sa.Double(), nullable=False),
        sa.Column("snr", sa.Double(), nullable=False),
        sa.Column("group_id", sa.BigInteger(), nullable=True),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("label", sa.BigInteger(), nullable=False),
        sa.Column("llr", sa.Double(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("turns", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "id"),
        sqlite_with_rowid=False,
    )
    op.create_index("voices_by_group", "voices", ["case_id", "group_id"])
    op.create_index(
        "voices_by_label",
        "voices",
        ["case_id", "label", "recording_id", "state", "llr", "longest_turn", "seconds"],
    )
    op.create_index(
        "voices_by_recording",
        "voices",
        ["case_id", "recording_id", "label", "state", "llr", "group_id"],
    )
    op.create_index("voices_by_state", "voices", ["case_id", "state", "llr", "id", "recording_id"])
    op.create_table(
        "utterances",
        sa.Column("case_id", sa.Integer(), nullable=False),
        sa.Column("speaker_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("sample_id", sa.BigInteger(), nullable=True),
        sa.Column("matched", sa.Boolean(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id", "sample_id"], ["samples.case_id", "samples.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id", "speaker_id"], ["speakers.case_id", "speakers.id"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["case_id"],
            ["cases.id"],
        ),
        sa.PrimaryKeyConstraint("case_id", "speaker_id", "id"),
    )
    op.create_index("utterances_by_sample", "utterances", ["case_id", "sample_id"])
    op.execute("INSERT INTO trails (case_id, length, head, keeps_text) VALUES (0, 0, '', false)")
