"""Replace `recordings.step` with a state per stage, and add `samples.warnings`.

This uses native ALTER TABLE only. Alembic's batch mode would rebuild a table on SQLite, and
dropping the old one would cascade to its child rows. Rows in `jobs` stay valid as they are.
"""

import sqlalchemy as sa
from alembic import op

from voxskim.catalog.db.format_1 import convert_step_to_stage_states
from voxskim.catalog.db.tables import StageState

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    recording_stages = op.create_table(
        "recording_stages",
        sa.Column("case_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recording_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"]),
        sa.ForeignKeyConstraint(
            ["case_id", "recording_id"], ["recordings.case_id", "recordings.id"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("case_id", "recording_id", "kind"),
        sqlite_with_rowid=False,
    )
    _insert_stage_rows(recording_stages)
    op.drop_column("recordings", "step")
    op.add_column("samples", sa.Column("warnings", sa.JSON(), nullable=False, server_default="[]"))


def _insert_stage_rows(recording_stages: sa.Table) -> None:
    column_names = "case_id", "id", "state", "step", "reason"
    recording = sa.table("recordings", *map(sa.column, column_names)).c
    combinations = op.get_bind().execute(sa.select(recording.step, recording.state).distinct())
    for step, recording_state in combinations.all():
        for kind, state in convert_step_to_stage_states(step, recording_state).items():
            reason = recording.reason if state == StageState.FAILED else sa.literal("")
            rows = sa.select(
                recording.case_id, recording.id, sa.literal(kind), sa.literal(int(state)), reason
            ).where(recording.step == step, recording.state == recording_state)
            op.execute(recording_stages.insert().from_select(list(recording_stages.c), rows))
