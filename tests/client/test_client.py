"""The client against scripted servicers. tests/cli/cases tests it against the catalog."""

import hashlib
import io
import stat
from itertools import islice

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode
from grpc_status import rpc_status

from voxskim import UsageError, VoxskimError, v1
from voxskim.client import Client, connect, errors, paged, read_clip, save
from voxskim.errors import UnreadableAudioError


def abort_with_reason(context, code, reason):
    status = status_pb2.Status(code=code.value[0], message="The reason, for people.")
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason))
    context.abort_with_status(rpc_status.to_status(status))


@pytest.mark.parametrize(
    ("code", "error_class", "is_usage_error"),
    [
        (StatusCode.NOT_FOUND, errors.NotFoundError, True),
        (StatusCode.ABORTED, errors.StaleError, False),
        (StatusCode.INTERNAL, errors.ApiError, False),
    ],
)
def test_every_rpc_type_raises_typed_error_with_server_reason(
    start_server, code, error_class, is_usage_error
):
    def fail(request, context):
        abort_with_reason(context, code, "SOME_REASON")

    client = connect(start_server(GetCase=fail, ExportCase=fail, ImportCase=fail))
    for call in (
        lambda: client.cases.GetCase(v1.GetCaseRequest()),
        lambda: list(client.cases.ExportCase(v1.ExportCaseRequest())),
        lambda: client.import_case("a", io.BytesIO(b"zip")),
    ):
        with pytest.raises(VoxskimError, match=r"^The reason, for people\.$") as raised:
            call()
        assert type(raised.value) is error_class
        assert (raised.value.code, raised.value.reason) == (code, "SOME_REASON")
        assert isinstance(raised.value, UsageError) == is_usage_error


def test_unreachable_server_raises_unavailable_error(tmp_path):
    with pytest.raises(errors.UnavailableError, match="cannot be reached"):
        connect(f"unix:{tmp_path}/none").cases.GetCaller(v1.GetCallerRequest())


def test_each_call_sends_fresh_token_and_purpose(start_server):
    received_headers = []

    def get_caller(request, context):
        headers = dict(context.invocation_metadata())
        received_headers.append((headers["authorization"], headers["voxskim-purpose-bin"].decode()))
        return v1.Caller()

    tokens = iter(["one", "two"])
    with connect(
        start_server(GetCaller=get_caller), lambda: next(tokens), purpose="enquête"
    ) as client:
        for _ in range(2):
            client.cases.GetCaller(v1.GetCallerRequest())
    assert received_headers == [("Bearer one", "enquête"), ("Bearer two", "enquête")]


def test_paged_fetches_pages_lazily(start_server):
    requested_offsets = []

    def list_cases(request, context):
        start = int(request.page_token or 0)
        requested_offsets.append(start)
        cases = [v1.Case(name=str(n)) for n in range(start, min(start + 2, 5))]
        return v1.ListCasesResponse(cases=cases, next_page_token=str(start + 2) * (start < 4))

    method, request = (
        connect(start_server(ListCases=list_cases)).cases.ListCases,
        v1.ListCasesRequest(),
    )
    assert [case.name for case in paged(method, request, lambda p: p.cases)] == list("01234")
    assert len(list(paged(method, request, lambda p: p.cases, limit=2))) == 2
    assert requested_offsets == [0, 2, 4, 0]
    assert request == v1.ListCasesRequest()


def test_upload_restarts_after_outage(start_server, tmp_path):
    content, received = bytes(range(256)) * 10_000, []
    (tmp_path / "call.wav").write_bytes(content)

    def upload(messages, context):
        header = next(messages)
        received.append(
            b"".join(message.content for message in islice(messages, 1 + 9 * len(received)))
        )
        if len(received) == 1:
            abort_with_reason(context, StatusCode.UNAVAILABLE, "UNAVAILABLE")
        return v1.UploadRecordingResponse(recording=f"{header.metadata.file} {header.sha256}")

    client = connect(start_server(UploadRecording=upload))
    response = client.upload_recording("cases/a", tmp_path / "call.wav")
    assert response.recording == f"call.wav {hashlib.sha256(content).hexdigest()}"
    assert received == [content[: 1 << 20], content]


def test_upload_stops_retrying_after_timeout(tmp_path):
    client = Client(grpc.insecure_channel(f"unix:{tmp_path}/none"), patience=0.1)
    with pytest.raises(errors.UnavailableError):
        client.upload_sample("cases/a/speakers/1", io.BytesIO(b"audio"), "a.wav")


def test_upload_raises_read_error_of_source(start_server):
    class FailingFile(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError(5, "Input/output error")
            return super().read(size)

    client = connect(
        start_server(UploadSample=lambda messages, context: v1.Sample(file=str(list(messages))))
    )
    with pytest.raises(OSError, match="Input/output"):
        client.upload_sample("cases/a/speakers/1", FailingFile(b"audio"), "a.wav")


def test_oversized_files_are_rejected_before_reading(tmp_path):
    with (tmp_path / "huge.wav").open("wb") as file:
        file.truncate(17 << 30)
    with pytest.raises(UnreadableAudioError, match="limit is 16 GiB"):
        connect(f"unix:{tmp_path}/none").upload_recording("cases/a", tmp_path / "huge.wav")
    with pytest.raises(UnreadableAudioError, match="over 16 MiB"):
        read_clip(tmp_path / "huge.wav")


def test_save_is_atomic_and_private(tmp_path):
    def generate_failing_chunks():
        yield v1.Chunk(content=b"half")
        raise errors.UnavailableError("down")

    save([v1.Chunk(content=b"a"), v1.Chunk(content=b"b")], tmp_path / "out")
    with pytest.raises(errors.UnavailableError):
        save(generate_failing_chunks(), tmp_path / "out")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"ab"]
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o600


def test_wait_survives_outage_and_times_out(start_server):
    readings = iter([v1.Progress(pending_count=1), None, v1.Progress(idle=True, failed_count=1)])

    def get_progress(request, context):
        reading = next(readings, v1.Progress(pending_count=1))
        return reading or abort_with_reason(context, StatusCode.UNAVAILABLE, "UNAVAILABLE")

    client = connect(start_server(GetProgress=get_progress))
    assert client.wait("cases/a").failed_count == 1
    with pytest.raises(TimeoutError):
        client.wait("cases/a", timeout=0.01)


def test_watch_alerts_resumes_after_outage_or_token_renewal_but_not_denial(start_server):
    final_codes = iter([StatusCode.UNAVAILABLE, StatusCode.UNAUTHENTICATED, StatusCode.NOT_FOUND])

    def watch(request, context):
        yield from (v1.Alert(sequence=request.after_sequence + n) for n in (1, 2))
        abort_with_reason(context, next(final_codes), "ANY")

    address = start_server(WatchAlerts=watch, GetCaller=lambda request, context: v1.Caller())
    alerts = connect(address).watch_alerts("cases/a", after=10)
    assert [alert.sequence for alert in islice(alerts, 6)] == [11, 12, 13, 14, 15, 16]
    with pytest.raises(errors.NotFoundError):
        next(alerts)
