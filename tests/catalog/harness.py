"""A catalog behind a real gRPC server. Jobs run only when a test calls `run_pending_jobs`."""

import hashlib
import os
import secrets
import shutil
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import grpc
import pytest
import sqlalchemy as sa
from google.protobuf import descriptor_pool, message_factory
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status
from tests.builders import ENROLLED_SPEAKERS, SPEAKERS_BY_CALL
from tests.catalog.oracle_workers import OracleWorkers, override_backend_calibration

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.service import Catalog
from voxskim.catalog.servicers import SERVICE_NAMES
from voxskim.infra.rpc.channels import MESSAGE_SIZE_OPTIONS
from voxskim.infra.rpc.identity import Identity, parse_bearer_token
from voxskim.infra.rpc.server import start_server
from voxskim.infra.storage.object_store import FileSystemStore
from voxskim.sample import SAMPLE
from voxskim.workers.dispatch import LocalWorkers, run_job
from voxskim.workers.failures import build_failure_result
from voxskim.workers.registry import JOB_KINDS, WORKER_SERVICES

CASE_NAME = "cases/harbor"
ROLE_NAMES = ["viewer", "analyst", "supervisor", "auditor", "ingest", "verifier"]
RPC_METHODS = {
    method.name: method
    for service in SERVICE_NAMES
    for method in descriptor_pool.Default().FindServiceByName(service).methods
}
POSTGRESQL_URL = os.environ.get("VOXSKIM_TEST_DATABASE_URL", "")

# Resource names in the `full` fixture.
SPEAKER_EN, SPEAKER_FR, SPEAKER_IT = (f"{CASE_NAME}/speakers/{number}" for number in (1, 2, 3))
RECORDING_1, RECORDING_2 = (f"{CASE_NAME}/recordings/{number}" for number in (1, 2))
UNKNOWN_1, UNKNOWN_2 = (f"{CASE_NAME}/unknowns/{number}" for number in (1, 2))


def make_march_datetime(day_of_month):
    return datetime(2026, 3, day_of_month, 12, tzinfo=UTC)


def make_authority(reference="W-1", **fields):
    return {"reference": reference, "expire_time": datetime.now(UTC) + timedelta(days=30), **fields}


def read_sample_call(call, variant=""):
    """Return a call of the sample. Each non-empty `variant` has other bytes and the same speech."""
    content = (SAMPLE / "calls" / call).read_bytes()
    if not variant:
        return content
    digest = hashlib.sha256(variant.encode()).digest()
    if call.endswith(".gsm"):  # one more frame
        return content + content[-33:-2] + digest[:2]
    return content + b"TAG" + digest.hex().encode().ljust(125, b"\0")  # an ID3v1 tag


def authenticate_test_token(metadata):
    """Parse a bearer token of the form "SUBJECT [GROUP...]"."""
    subject, *groups = parse_bearer_token(metadata).split()
    return Identity(subject, frozenset(groups), subject == "admin", subject == "service")


def format_rpc_error(error):
    """Return "STATUS REASON", or "STATUS" if the reason is the generic one for that status."""
    error_info = ErrorInfo()
    rpc_status.from_call(error).details[0].Unpack(error_info)
    status = error.code().name
    return status if error_info.reason in (status, "INVALID") else f"{status} {error_info.reason}"


def capture_rpc_error(function, /, *arguments, **fields):
    """Call `function`, which must raise an RPC error, and return that error formatted."""
    with pytest.raises(grpc.RpcError) as raised:
        function(*arguments, **fields)
    return format_rpc_error(raised.value)


@contextmanager
def expect_rpc_error(expected):
    with pytest.raises(grpc.RpcError) as raised:
        yield
    actual = format_rpc_error(raised.value)
    assert actual == expected, f"expected {expected}, got {actual}: {raised.value.details()}"


class CatalogTestClient:
    """Exposes each RPC as a method that takes the request's fields as keyword arguments.

    The method of a server-streaming RPC returns the concatenated `content` of the responses.
    """

    def __init__(self, channel, token, purpose=None):
        self._channel = channel
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        if purpose:
            self.metadata.append(("voxskim-purpose-bin", purpose.encode()))

    def start_rpc(self, rpc_name, *requests):
        method = RPC_METHODS[rpc_name]
        request_arity = "stream" if method.client_streaming else "unary"
        response_arity = "stream" if method.server_streaming else "unary"
        rpc = getattr(self._channel, f"{request_arity}_{response_arity}")(
            f"/{method.containing_service.full_name}/{rpc_name}",
            lambda request: request.SerializeToString(),
            message_factory.GetMessageClass(method.output_type).FromString,
        )
        payload = iter(requests) if method.client_streaming else requests[0]
        return rpc(payload, metadata=self.metadata, timeout=120)

    def __getattr__(self, rpc_name):
        def call_rpc(**fields):
            response = self.start_rpc(rpc_name, getattr(v1, f"{rpc_name}Request")(**fields))
            if RPC_METHODS[rpc_name].server_streaming:
                return b"".join(chunk.content for chunk in response)
            return response

        return call_rpc


class CatalogHarness:
    """A catalog, its server and a client for each role.

    `OracleWorkers` analyzes the audio unless `use_real_engine` is set. `catalog_options` are
    passed to `Catalog`.
    """

    def __init__(self, data_directory, database_url, use_real_engine=False, **catalog_options):
        self.data_directory, self.database_url = data_directory, database_url
        self.store = FileSystemStore(data_directory / "objects")
        self._use_real_engine = use_real_engine
        self._oracle = OracleWorkers(self.store)
        workers = LocalWorkers(self.store) if use_real_engine else self._oracle
        catalog_options.setdefault("job_kinds", JOB_KINDS)
        self.catalog = Catalog(database_url, self.store, workers, **catalog_options)
        self.catalog.migrate_database()
        self.job_queue, self.database = self.catalog.job_queue, self.catalog.resources.database
        interceptor = self.catalog.create_interceptor(authenticate_test_token)
        self._server = start_server("127.0.0.1:0", self.catalog.register_servicers, [interceptor])
        self.channel = grpc.insecure_channel(self._server.address, MESSAGE_SIZE_OPTIONS)

        self.viewer = self.create_client("viewer")
        self.analyst = self.create_client("analyst")
        self.supervisor = self.create_client("supervisor")
        self.auditor = self.create_client("auditor")
        self.ingest = self.create_client("ingest")
        self.verifier = self.create_client("verifier")
        self.admin = self.create_client("admin")
        self.service = self.create_client("service")
        self.stranger = self.create_client("stranger")  # authenticated, without any grant

    def close(self):
        self.channel.close()
        self._server.stop()
        self.catalog.close()

    def create_client(self, token, purpose=None):
        return CatalogTestClient(self.channel, token, purpose)

    def make_default_grants(self):
        return [{"principal": role, "roles": [f"ROLE_{role.upper()}"]} for role in ROLE_NAMES]

    def create_case(self, case_id="harbor", grants=None, **fields):
        defaults = {
            "authority": make_authority(),
            "setup": {"engine": "classic"},
            "phone_region": "GB",
        }
        case = self.admin.CreateCase(
            case_id=case_id, case=defaults | fields, grants=grants or self.make_default_grants()
        )
        if not self._use_real_engine:
            key = self.get_fitted_parameters_key(case)
            self.store.put(key, override_backend_calibration(self.store.get(key)))
        return case

    def get_fitted_parameters_key(self, case):
        relative_key = keys.build_fitted_parameters_key(case.setup.version)
        return keys.build_case_prefix(case.uid) + relative_key

    def upload_recording(self, call, case=CASE_NAME, external_id="", content=None, **metadata):
        """Upload `content` under the file name `call`. The default is that call of the sample.

        With an `external_id`, the default has a trailer, so that it is not a duplicate.
        """
        return self.ingest.UploadRecording(
            parent=case,
            external_id=external_id,
            metadata={"file": call, **metadata},
            content=content or read_sample_call(call, external_id),
        )

    def upload_sample_calls(self, case=CASE_NAME):
        """Upload call N as recordings/N, on March N, from 020 7946 000N to 020 7946 0100."""
        for number, call in enumerate(SPEAKERS_BY_CALL, 1):
            numbers = {"caller": f"020 7946 000{number}", "callee": "020 7946 0100"}
            self.upload_recording(call, case, start_time=make_march_datetime(number), **numbers)

    def enroll_speaker(self, sample_speaker, display_name=None, case=CASE_NAME, files=None):
        """Create a speaker from `files`, by default those of `sample_speaker`. Return its name."""
        speaker = self.analyst.CreateSpeaker(
            parent=case, speaker={"display_name": display_name or sample_speaker}
        )
        for path in files or sorted((SAMPLE / "speakers" / sample_speaker).iterdir()):
            self.analyst.UploadSample(
                parent=speaker.name, file=path.name, content=path.read_bytes()
            )
        return speaker.name

    def enroll_sample_speakers(self, case=CASE_NAME):
        """Enroll `ENROLLED_SPEAKERS` as speakers/1 to speakers/3."""
        return [self.enroll_speaker(speaker, case=case) for speaker in ENROLLED_SPEAKERS]

    def execute_job(self, job):
        """Run `job` and return its result, without reporting that to the queue."""
        try:
            if self._use_real_engine:
                return run_job(job, self.store)
            return self._oracle.execute_job(job)
        except Exception as error:
            return build_failure_result(job, error)

    def run_pending_jobs(self, services=WORKER_SERVICES):
        """Run the jobs of `services` until none is due, run maintenance, and return the jobs."""
        completed_jobs = []
        while leased_jobs := [
            job for service in services for job in self.job_queue.lease_jobs(service, 8)
        ]:
            for job in leased_jobs:
                self.job_queue.complete_job(self.execute_job(job))
            completed_jobs += leased_jobs
        self.catalog.run_maintenance()
        return completed_jobs

    def search_recording_ids(self, client=None, case=CASE_NAME, order=None, **query):
        response = (client or self.viewer).SearchRecordings(parent=case, query=query, order=order)
        return [int(recording.name.rpartition("/")[2]) for recording in response.recordings]

    def get_labels_by_file(self, case=CASE_NAME):
        """Return the display names of each recording's labels, including withheld recordings."""
        return {
            recording.metadata.file: [
                voice.party.display_name for voice in recording.voices if voice.party.name
            ]
            for recording in self.supervisor.SearchRecordings(parent=case).recordings
        }

    def find_voice(self, recording_id, label):
        voices = self.supervisor.GetRecording(name=f"{CASE_NAME}/recordings/{recording_id}").voices
        return next(voice for voice in voices if voice.party.display_name == label)

    def review_label(self, voice, verdict, speaker="", client=None, **fields):
        review = {"voice": voice.name, "etag": voice.etag, "verdict": f"VERDICT_{verdict}"}
        reviews = [review | {"speaker": speaker} | fields]
        return (client or self.analyst).ReviewLabels(parent=CASE_NAME, reviews=reviews)

    def mark_privileged(self, **mark):
        return self.analyst.MarkPrivileged(parent=CASE_NAME, mark=mark)

    def update_case(self, **fields):
        return self.supervisor.UpdateCase(
            case={"name": CASE_NAME, **fields}, update_mask={"paths": list(fields)}
        )

    def import_archive(self, archive, case_id="harbor"):
        chunk_bytes, grants = 1 << 20, self.make_default_grants()
        requests = [
            v1.ImportCaseRequest(
                case_id=case_id, grants=grants, content=archive[offset : offset + chunk_bytes]
            )
            for offset in range(0, len(archive), chunk_bytes)
        ]
        return self.admin.start_rpc("ImportCase", *requests)

    def list_audit_entries(self, case=CASE_NAME, client=None):
        return list((client or self.auditor).ListAuditEntries(parent=case, page_size=1000).entries)

    def list_audit_actions(self):
        return [entry.action for entry in self.list_audit_entries()]

    def read_all_objects(self):
        return {
            key: self.store.get(key)
            for prefix in ("cases/", "inbox/")
            for key in self.store.list_keys(prefix)
        }


class CatalogTemplates(NamedTuple):
    empty: CatalogHarness
    full: CatalogHarness


class HarnessFactory:
    """Creates harnesses, on SQLite if `postgresql_url` is empty. `close` deletes their data."""

    def __init__(self, tmp_path_factory, postgresql_url=POSTGRESQL_URL):
        self._postgresql_url = postgresql_url
        self._tmp_path_factory, self._exit_stack = tmp_path_factory, ExitStack()

    def close(self):
        self._exit_stack.close()

    def create_harness(self, template=None, **options):
        """Create a catalog without cases, or a copy of the closed harness `template`."""
        data_directory = self._tmp_path_factory.mktemp("catalog")
        # Deleting is much faster now than after the files have been flushed to disk.
        self._exit_stack.callback(shutil.rmtree, data_directory)
        if template:
            shutil.copytree(template.data_directory, data_directory, dirs_exist_ok=True)
        database_url = self.create_database(data_directory, template)
        return self.open_harness(data_directory, database_url, **options)

    def create_replica(self, harness):
        """Start a second catalog on the database and the object store of `harness`."""
        return self.open_harness(harness.data_directory, harness.database_url)

    def open_harness(self, data_directory, database_url, **options):
        harness = CatalogHarness(data_directory, database_url, **options)
        return self._exit_stack.enter_context(closing(harness))

    def create_database(self, data_directory, template=None):
        """Return the URL of a new database. On SQLite that is a file in `data_directory`."""
        if not self._postgresql_url:
            return f"sqlite:///{data_directory}/catalog.db"
        name = f"test_{secrets.token_hex(8)}"
        template_name = sa.make_url(template.database_url).database if template else "template0"
        self._execute_ddl(f"CREATE DATABASE {name} TEMPLATE {template_name}")
        self._exit_stack.callback(self._execute_ddl, f"DROP DATABASE {name} WITH (FORCE)")
        url = sa.make_url(self._postgresql_url).set(database=name)
        return url.render_as_string(hide_password=False)

    def _execute_ddl(self, statement):
        url = sa.make_url(self._postgresql_url).set(drivername="postgresql+psycopg")
        engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with engine.connect() as connection:
            connection.exec_driver_sql(statement)
