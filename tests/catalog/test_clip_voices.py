"""Clips in which two people speak."""

import pytest
from tests.catalog.harness import CASE_NAME, SPEAKER_EN, SPEAKER_FR


@pytest.fixture
def clip(sample):
    return {"content": (sample / "calls/call1.wav").read_bytes()}


def test_comparison_scores_each_voice_and_reports_the_best(full, clip):
    for speaker in (SPEAKER_EN, SPEAKER_FR):  # one of them has the shorter voice
        response = full.analyst.CompareClip(name=speaker, clip=clip)
        assert sorted(voice.match for voice in response.voices) == [False, True]
        assert response.match and response.llr == max(voice.llr for voice in response.voices)


def test_verification_rejects_two_voices_without_revealing_the_identity(full, clip):
    for identity in ("core-en", "core-fr", "nobody"):
        response = full.verifier.VerifyCaller(
            parent=CASE_NAME, identity=identity, clip=clip, free_speech=True
        )
        assert response.result == response.RESULT_REJECT
        assert response.reason == response.REASON_MULTIPLE_VOICES
        assert not response.HasField("llr")


def test_caller_is_not_enrolled_from_two_voices(empty, clip):
    response = empty.verifier.EnrollCaller(parent=CASE_NAME, identity="alice", clips=[clip])
    assert response.multiple_voices and not response.enrolled
    assert not empty.viewer.ListSpeakers(parent=CASE_NAME).speakers
