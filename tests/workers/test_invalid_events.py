"""Every event must get a status. Otherwise it is redelivered and blocks its partition."""

import json

import pytest
from google.protobuf import json_format
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tests.case_helpers import build_recording_event, create_case
from tests.workers.test_upstream import upstream  # noqa: F401

from voxskim import v1
from voxskim.workers.ingest.events import (
    EventRejectedError,
    build_rejection_status,
    extract_event_ids,
    parse_event,
)

TEXT = st.text(st.characters(), max_size=8)
VALUES = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.lists(TEXT, max_size=2)


def serialize_as_json(event):
    return json_format.MessageToJson(event).encode()


def build_object_strategy(message, values):
    names = st.sampled_from([field.name for field in message.DESCRIPTOR.fields])
    return st.dictionaries(names | TEXT, values, max_size=3)


EVENTS = build_object_strategy(
    v1.RecordingEvent, VALUES | build_object_strategy(v1.RecordingMetadata, VALUES)
)


@settings(max_examples=120)
@given(st.binary(max_size=40) | EVENTS.map(json.dumps).map(str.encode))
@example(rb'{"\ud800": 1}')
@example(rb'{"metadata": {"direction": "\ud800"}}')
@example(rb'{"metadata": {"startTime": "\ud800"}}')
@example(b'{"metadata":' * 10_000)
def test_arbitrary_bytes_parse_or_get_short_rejection(value):
    try:
        parsed = parse_event(value)
    except EventRejectedError as error:
        status = build_rejection_status(extract_event_ids(value), error)
        assert status.code == status.CODE_INVALID and status.ByteSize() < 2000
    else:
        assert parse_event(parsed.SerializeToString()) == parsed


@pytest.mark.parametrize("content", ["data:audio/wav;base64,YXVkaW8=", "YXU=ZGlv", "b'YXVkaW8='"])
def test_malformed_base64_is_rejected_with_event_ids(content):
    value = json.dumps({"case_id": "harbor", "externalId": "a", "content": content}).encode()
    with pytest.raises(EventRejectedError, match="base64"):
        parse_event(value)
    assert extract_event_ids(value) == v1.RecordingEvent(case_id="harbor", external_id="a")
    assert parse_event(rb'{"content": "YXVk\r\naW8=\n"}').content == b"audio"


def test_arbitrary_event_gets_status(upstream):  # noqa: F811
    case, text = create_case(upstream.client, "any"), st.text(max_size=8)
    time = st.fixed_dictionaries({"seconds": st.integers(-(2**63), 2**63 - 1)})
    metadata = {"file": text, "caller": text, "start_time": time, "direction": st.integers(0, 9)}

    @settings(max_examples=25)
    @given(text, st.fixed_dictionaries({}, optional=metadata), st.none() | text)
    def check_event(external_id, metadata, name):
        audio = {"content": b"x"} if name is None else {"inbox_key": case.inbox_prefix + name}
        code, *_ = upstream.send_event(
            build_recording_event(case, external_id, metadata=metadata, **audio)
        ).split()
        stored_codes = ("ADDED", "UPDATED", "UNCHANGED")
        assert code in (*stored_codes, "INVALID", "OUTSIDE_INBOX", "OBJECT_MISSING")

    check_event()


@pytest.mark.parametrize("name", ["é" * 128, "a/" * 600 + "a", " ../a"], ids=len)
def test_key_invalid_for_s3_is_rejected_before_store_access(upstream, name):  # noqa: F811
    event = build_recording_event(v1.Case(name="any"), "a", inbox_key=f"inbox/{'0' * 32}/{name}")
    assert upstream.send_event(event) == "OUTSIDE_INBOX"


@pytest.mark.parametrize("serialize", [v1.RecordingEvent.SerializeToString, serialize_as_json])
def test_truncated_event_keeps_its_ids(serialize):
    ids = {"case_id": "harbor", "external_id": "a"}
    value = serialize(v1.RecordingEvent(**ids, content=bytes(1000)))
    assert extract_event_ids(value[:500]) == v1.RecordingEvent(**ids)
