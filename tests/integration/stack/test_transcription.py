"""The transcription service. test_failure_recovery.py kills it."""

from tests.case_helpers import build_recording_event, create_case

from voxskim.sample import SAMPLE


def test_recording_is_transcribed_and_no_word_is_logged(harness, stack):
    case = create_case(harness.client, "words")
    harness.publish_events(build_recording_event(case, "call", SAMPLE / "probes/core-en.wav"))
    (recording,) = harness.wait_for_recordings(case, 1).values()
    harness.request_transcript(recording)
    assert "busy message" in harness.wait_for_transcript(recording)
    assert "busy" not in stack.processes.get_log_path("transcription").read_text()
