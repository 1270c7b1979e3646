"""Migration of a format 1 database that has unfinished jobs."""

import tarfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from tests.catalog.schema_comparison import list_schema_differences

from voxskim import v1
from voxskim.catalog.db.database import Database

RELEASED_DATA_PATH = Path(__file__).parents[1] / "released/format-1/home.tar.gz"
CASE_NAME = "cases/kept"

# Stored values of format 1.
STEP_DECODE, STEP_SCORE = 1, 4
JOB_WAITING, JOB_LEASED, JOB_FAILED = 1, 2, 3
JOB_DEFAULTS = {
    **dict.fromkeys(["rank", "due_at", "seconds", "failures", "crashes"], 0),
    **dict.fromkeys(["reason", "lease", "owner", "worker"], ""),
    "case_id": 1,
    "again": False,
}


def copy_format_1_database(sqlite_path, connection):
    """Create revision 0001 on `connection`, copy the rows in `sqlite_path`, return the tables."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "voxskim.catalog.db:migrations")
    command.upgrade(config, "0001")
    schema = sa.MetaData()
    schema.reflect(connection, only=lambda name, _: name != "alembic_version")
    with sa.create_engine(f"sqlite:///{sqlite_path}", poolclass=sa.NullPool).connect() as source:
        connection.execute(schema.tables["trails"].delete())  # revision 0001 inserts one row
        for table in schema.sorted_tables:
            if rows := source.execute(sa.select(table)).mappings().all():
                connection.execute(table.insert(), [dict(row) for row in rows])
    return schema.tables


def insert_unfinished_work(connection, format_1_tables):
    """Make recording 1 await scoring. Add 2, with an expired decode lease, and 3, as failed."""
    recordings, jobs, counters = map(format_1_tables.get, ["recordings", "jobs", "counters"])

    def insert_job(recording_id, **values):
        subject = {"subject_id": recording_id, "recording_id": recording_id}
        connection.execute(jobs.insert().values(JOB_DEFAULTS | subject | values))

    def insert_undecoded_copy(recording_id, **values):
        original = connection.execute(sa.select(recordings).where(recordings.c.id == 1)).one()
        identity = dict.fromkeys(["identity", "external_id"], f"{recording_id:064x}")
        progress = {"step": STEP_DECODE, "voices_key": "", "scored_setup": 0, "scored_version": 0}
        row = original._asdict() | {"id": recording_id} | identity | progress | values
        connection.execute(recordings.insert().values(row))

    unscored = {"state": v1.Recording.STATE_PENDING, "step": STEP_SCORE, "scored_version": 0}
    connection.execute(recordings.update().where(recordings.c.id == 1).values(unscored))
    insert_job(1, kind="score", service="scoring", state=JOB_WAITING)

    insert_undecoded_copy(2, state=v1.Recording.STATE_PENDING)
    insert_job(2, kind="decode", service="ingest", state=JOB_LEASED, lease="0" * 24, plan={})

    insert_undecoded_copy(3, state=v1.Recording.STATE_FAILED, reason="Injected failure.")
    insert_job(3, kind="decode", service="ingest", state=JOB_FAILED, reason="Injected failure.")
    connection.execute(counters.update().where(counters.c.name == "recordings").values(value=3))


def test_format_1_database_migrates_and_finishes_pending_work(harness_factory, tmp_path):
    with tarfile.open(RELEASED_DATA_PATH) as archive:
        archive.extractall(tmp_path)
    data_directory = tmp_path / "home"
    released_database_path = (data_directory / "catalog.db").rename(tmp_path / "released.db")
    database_url = harness_factory.create_database(data_directory)
    with closing(Database(database_url)) as database, database.begin_write() as connection:
        insert_unfinished_work(
            connection, copy_format_1_database(released_database_path, connection)
        )

    harness = harness_factory.open_harness(data_directory, database_url, use_real_engine=True)
    with harness.database.begin_read() as connection:
        assert list_schema_differences(connection) == []
    grant = {"principal": "supervisor", "roles": ["ROLE_SUPERVISOR"]}
    harness.admin.SetGrant(parent=CASE_NAME, grant=grant)

    def list_recording_ids(state):
        return sorted(harness.search_recording_ids(harness.supervisor, CASE_NAME, states=[state]))

    def run_pending_jobs():
        harness.catalog.run_maintenance()  # requeues the expired lease
        return sorted(
            (job.recording_id, job.WhichOneof("task")) for job in harness.run_pending_jobs()
        )

    assert list_recording_ids("STATE_PENDING") == [1, 2]
    assert run_pending_jobs() == [(1, "score"), (2, "analyze"), (2, "decode"), (2, "score")]
    assert list_recording_ids("STATE_LABELLED") == [1, 2]

    failed_name = f"{CASE_NAME}/recordings/3"
    assert harness.supervisor.GetRecording(name=failed_name).reason == "Injected failure."
    harness.supervisor.RetryRecording(name=failed_name)
    assert run_pending_jobs() == [(3, "analyze"), (3, "decode"), (3, "score")]
    for recording_id in 1, 2, 3:
        recording = harness.supervisor.GetRecording(name=f"{CASE_NAME}/recordings/{recording_id}")
        assert recording.state == v1.Recording.STATE_LABELLED
        assert "core-en" in [voice.party.display_name for voice in recording.voices]
    assert harness.supervisor.VerifyAuditTrail(parent=CASE_NAME).intact
