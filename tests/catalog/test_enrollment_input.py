"""Enrolling from speech that is not one person's, or from no speech."""

import io
import wave

from tests.catalog.harness import CASE_NAME, RECORDING_1, SPEAKER_EN, expect_rpc_error

from voxskim import v1
from voxskim.sample import SAMPLE


def test_second_person_in_a_selection_is_left_out_with_a_warning(full):
    french = full.find_voice(1, "core-fr")
    selection = {"recording": RECORDING_1, "turns": [{"end_seconds": 60}]}
    speaker = full.analyst.CreateSpeaker(
        parent=CASE_NAME,
        speaker={"display_name": "core-fr"},
        allow_existing=True,
        selection=selection,
    )
    full.run_pending_jobs()

    sample = full.viewer.ListSamples(parent=speaker.name).samples[-1]
    assert round(sample.speech_seconds, 1) == round(french.speech_seconds, 1)
    assert ["second voice" in warning for warning in sample.warnings] == [True]


def test_selection_with_too_little_speech_creates_no_speaker_and_no_sample(full):
    turn = full.find_voice(1, "core-en").turns[0]
    ringing = {"recording": RECORDING_1, "turns": [{"end_seconds": turn.start_seconds}]}
    short = {"recording": RECORDING_1, "turns": [{"end_seconds": turn.start_seconds + 2}]}
    for selection in (ringing, short):
        with expect_rpc_error("INVALID_ARGUMENT TOO_LITTLE_SPEECH"):
            full.analyst.CreateSpeaker(
                parent=CASE_NAME, speaker={"display_name": "New"}, selection=selection
            )
    assert not full.viewer.ListSpeakers(parent=CASE_NAME, display_name="New").speakers
    with expect_rpc_error("INVALID_ARGUMENT TOO_LITTLE_SPEECH"):
        full.analyst.CreateSample(parent=SPEAKER_EN, selection=ringing)
    assert full.analyst.CreateSample(parent=SPEAKER_EN, selection=short).pending


def test_silent_file_fails_with_its_reason(empty):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(80_000))
    name = empty.analyst.CreateSpeaker(parent=CASE_NAME, speaker={"display_name": "New"}).name
    empty.analyst.UploadSample(parent=name, file="silence.wav", content=file.getvalue())
    empty.run_pending_jobs()

    assert empty.viewer.GetSpeaker(name=name).state == v1.Speaker.STATE_FAILED
    assert empty.viewer.ListSamples(parent=name).samples[0].reason == "It has no speech."

    # The speaker was created by a request of its own, so it stays, and another file completes it.
    speech = (SAMPLE / "speakers/core-fr/second.gsm").read_bytes()
    empty.analyst.UploadSample(parent=name, file="second.gsm", content=speech)
    empty.run_pending_jobs()
    speaker = empty.viewer.GetSpeaker(name=name)
    assert (speaker.state, speaker.reason) == (v1.Speaker.STATE_READY, "")


def test_only_samples_are_analyzed_as_enrollment(empty):
    empty.enroll_speaker("core-en")
    sample_jobs = empty.run_pending_jobs()
    empty.upload_recording("call1.wav")
    for jobs, expected in ((sample_jobs, {True}), (empty.run_pending_jobs(), {False})):
        assert {job.analyze.enrollment for job in jobs if job.HasField("analyze")} == expected
