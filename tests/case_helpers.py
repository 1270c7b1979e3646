"""Cases and events, for the tests of embedded and cluster mode."""

from datetime import UTC, datetime, timedelta

from voxskim import v1
from voxskim.client import paged
from voxskim.sample import SAMPLE

SENDER_PRINCIPAL = "upstream:recorder"


def create_case(client, name, engine="classic", method="", **authority):
    """Create a case that the client supervises, and to which the sender may add."""
    principal = client.cases.GetCaller(v1.GetCallerRequest()).principal
    authority = {"reference": "W-1", "expire_time": datetime.now(UTC) + timedelta(30), **authority}
    grants = {principal: v1.ROLE_SUPERVISOR, SENDER_PRINCIPAL: v1.ROLE_INGEST}
    request = v1.CreateCaseRequest(
        case_id=name,
        case=v1.Case(authority=authority, setup=v1.Setup(engine=engine, method=method)),
        grants=[v1.Grant(principal=grantee, roles=[role]) for grantee, role in grants.items()],
    )
    return client.cases.CreateCase(request)


def enroll_speakers(client, case, *directories):
    """Enroll a speaker from each directory, without waiting."""
    for directory in directories:
        speaker = client.speakers.CreateSpeaker(
            v1.CreateSpeakerRequest(parent=case.name, speaker={"display_name": directory.name})
        )
        for file in sorted(directory.iterdir()):
            client.upload_sample(speaker.name, file)


def get_recordings_by_external_id(client, case):
    """Return the recordings in any state, by external id."""
    states = v1.Recording.State.values()[1:]
    request = v1.SearchRecordingsRequest(parent=case.name, query=v1.Query(states=states))
    recordings = list(paged(client.search.SearchRecordings, request, lambda page: page.recordings))
    assert len({recording.external_id for recording in recordings}) == len(recordings), (
        "an external id has two recordings"
    )
    return {recording.external_id: recording for recording in recordings}


def list_proposed_names(recording):
    return sorted(
        {
            voice.party.display_name
            for voice in recording.voices
            if voice.state == v1.Voice.STATE_PROPOSED
        }
    )


def build_recording_event(case, external_id, path=SAMPLE / "calls/call3.gsm", **fields):
    audio = {} if "inbox_key" in fields else {"content": path.read_bytes()}
    fields = {"metadata": {"file": path.name}, **audio, **fields}
    return v1.RecordingEvent(
        case_id=case.name.removeprefix("cases/"), external_id=external_id, **fields
    )
