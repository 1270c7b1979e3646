"""`CaseClient` against scripted servicers. tests/cli/cases covers each method on the catalog."""

import subprocess
import sys

import pytest
from google.protobuf.empty_pb2 import Empty

from voxskim import UsageError, v1
from voxskim.client import connect
from voxskim.client.case import CaseClient
from voxskim.client.case.names import format_party_key


@pytest.fixture
def open_case(start_server):
    return lambda **rpcs: CaseClient(connect(start_server(**rpcs)), "a")


def test_settings_are_fetched_once_and_refreshed_by_update(open_case):
    requests = []

    def get_case(request, context):
        requests.append(request.name)
        return v1.Case(display_name="old")

    def update_case(request, context):
        requests.append(list(request.update_mask.paths))
        return request.case

    case = open_case(GetCase=get_case, UpdateCase=update_case)
    assert not case.has_cached_settings
    assert [case.settings.display_name for _ in range(2)] == ["old", "old"]
    case.update_case(display_name="new", legal_hold=False)
    assert case.settings.display_name == "new"
    case.update_case(clear_retain_time=True)
    assert requests == ["cases/a", ["display_name", "legal_hold"], ["retain_time"]]


def test_pager_reads_items_and_pages(open_case):
    def list_alerts(request, context):
        start = int(request.page_token or 0)
        stop = min(start + (request.page_size or 2), 5)
        alerts = [v1.Alert(sequence=sequence) for sequence in range(start, stop)]
        return v1.ListAlertsResponse(alerts=alerts, next_page_token=str(stop) if stop < 5 else "")

    pager = open_case(ListAlerts=list_alerts).list_alerts()
    assert [alert.sequence for alert in pager.get_page(page_token="1").alerts] == [1, 2]
    assert [len(page.alerts) for page in pager.iter_pages(page_size=3)] == [3, 2]
    assert [alert.sequence for alert in pager.iter_items(limit=1)] == [0]
    assert [alert.sequence for alert in pager] == [0, 1, 2, 3, 4]


def test_long_name_lists_are_sent_in_batches(open_case):
    batch_sizes = []

    def record_batch(request, context):
        batch_sizes.append(len(request.names))
        return Empty()

    case = open_case(BatchEraseRecordings=record_batch, IgnoreUnknowns=record_batch)
    case.erase_recordings(map(str, range(1001)))
    case.ignore_unknowns(max_recording_count=1)
    assert batch_sizes == [1000, 1, 0]


def test_stream_upload_splits_large_chunks(open_case):
    def upload_sample(messages, context):
        return v1.Sample(file=str([len(message.content) for message in messages]))

    case, size_bytes = open_case(UploadSample=upload_sample), (1 << 20) + 1
    sample = case.upload_sample_stream("speaker", [bytes(size_bytes)], size_bytes, "a.wav")
    assert sample.file == str([0, 1 << 20, 1])


def test_recording_resolves_by_id_file_name_or_unambiguous_stem(open_case):
    recordings = [
        v1.Recording(name=f"cases/a/recordings/{recording_id}", metadata={"file": file_name})
        for recording_id, file_name in enumerate(["x.wav", "x.gsm", "xy.wav"], 1)
    ]
    response = v1.SearchRecordingsResponse(recordings=recordings)
    case = open_case(SearchRecordings=lambda request, context: response)
    for text, recording_id in [("7", 7), ("calls/x.gsm", 2), ("xy", 3)]:
        assert case.resolve_recording_name(text) == f"cases/a/recordings/{recording_id}"
    with pytest.raises(UsageError, match="Give a number: 1, 2"):
        case.resolve_recording_name("x")
    with pytest.raises(UsageError, match="No recording is named 'y'"):
        case.resolve_recording_name("y")


@pytest.mark.parametrize("key", ["speaker-3", "unknown-12"])
def test_party_key_round_trips(open_case, key):
    assert format_party_key(open_case().parse_party_key(key)) == key


def test_manifest_import_does_not_load_grpc():
    code = "import sys, voxskim.client.manifest; sys.exit('grpc' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
