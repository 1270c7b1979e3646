"""Speaker enrollment, renaming, merging and deletion."""

import pytest
from tests.builders import make_silence, make_speech, write_audio
from tests.catalog.harness import CASE_NAME, SPEAKER_EN, SPEAKER_FR, expect_rpc_error

from voxskim import v1


def create_speaker(harness, name="New"):
    return harness.analyst.CreateSpeaker(parent=CASE_NAME, speaker={"display_name": name}).name


def list_samples(harness, speaker):
    return list(harness.viewer.ListSamples(parent=speaker).samples)


def test_enrollment_reports_speech_seconds_and_deduplicates_files(full, sample):
    speaker = full.viewer.GetSpeaker(name=SPEAKER_EN)
    assert (speaker.state, speaker.recording_count) == (v1.Speaker.STATE_READY, 3)
    assert speaker.speech_seconds == pytest.approx(
        sum(item.speech_seconds for item in list_samples(full, SPEAKER_EN)), 1e-4
    )
    duplicate = full.analyst.UploadSample(
        parent=SPEAKER_EN, content=(sample / "speakers/core-en/first.mp3").read_bytes()
    )
    assert duplicate == list_samples(full, SPEAKER_EN)[0]
    assert full.run_pending_jobs() == []
    assert full.viewer.StreamAudio(name=duplicate.excerpts[0].recording)


def test_already_enrolled_voice_is_reported_as_similar(full, sample):
    alias = full.enroll_speaker("core-en", "Alias", files=[sample / "probes/core-en.wav"])
    full.run_pending_jobs()
    assert [
        candidate.party.name for candidate in full.viewer.GetSpeaker(name=alias).similar_speakers
    ] == [SPEAKER_EN]


@pytest.mark.parametrize(
    ("audio", "reason"),
    [(make_speech("core-ru", 1.5), "needs 3 s"), (make_silence(2), "0.0 s"), (None, "no sample")],
)
def test_failed_enrollment_reports_reason(empty, tmp_path, audio, reason):
    path = tmp_path / "a.wav"
    if audio is None:
        path.write_text("no audio")
    else:
        write_audio(path, audio)
    name = empty.enroll_speaker("New", files=[path])
    empty.run_pending_jobs()
    speaker = empty.viewer.GetSpeaker(name=name)
    assert speaker.state == v1.Speaker.STATE_FAILED
    assert reason in speaker.reason
    assert not list_samples(empty, name)[0].pending


def test_names_are_normalized_validated_and_unique(full):
    create_speaker(full, "Ann Lee")
    for existing_name in [" core-en ", "Core-EN", "ann\u00a0 lee"]:
        with expect_rpc_error("ALREADY_EXISTS"):
            create_speaker(full, existing_name)
    for invalid_name in ["", "Unknown-3", "x" * 300]:
        with expect_rpc_error("INVALID_ARGUMENT"):
            create_speaker(full, invalid_name)
    speaker = {"display_name": "CORE-en"}
    existing = full.analyst.CreateSpeaker(parent=CASE_NAME, speaker=speaker, allow_existing=True)
    assert existing.name == SPEAKER_EN
    renamed = {"name": SPEAKER_EN, "display_name": "Zoe\u0308", "role": "ROLE_WITNESS", "etag": "1"}
    mask = {"paths": ["display_name", "role"]}
    updated = full.analyst.UpdateSpeaker(speaker=renamed, update_mask=mask)
    assert updated.role == v1.Speaker.ROLE_WITNESS
    with expect_rpc_error("ABORTED"):
        full.analyst.UpdateSpeaker(speaker=renamed, update_mask=mask)
    assert "Zoë" in full.get_labels_by_file()["call1.wav"]
    assert full.run_pending_jobs() == []
    matches = full.viewer.ListSpeakers(parent=CASE_NAME, display_name="ZOË").speakers
    assert [match.name for match in matches] == [SPEAKER_EN]


def test_enrolling_from_selection_relabels_existing_recordings(full):
    voice = full.find_voice(3, "unknown-1")
    name = create_speaker(full)
    selection = {"recording": voice.recording, "turns": [*voice.turns, voice.turns[0]]}
    assert full.analyst.CreateSample(parent=name, selection=selection).pending
    full.run_pending_jobs()
    assert full.search_recording_ids(all_of=[name]) == [2, 3]
    assert list_samples(full, name)[0].speech_seconds <= voice.speech_seconds + 0.01
    out_of_range = {
        "recording": voice.recording,
        "turns": [{"start_seconds": 900, "end_seconds": 910}],
    }
    with expect_rpc_error("INVALID_ARGUMENT"):
        full.analyst.CreateSample(parent=name, selection=out_of_range)


def test_only_confirmed_voices_are_added_to_models(full):
    speech_seconds = full.viewer.GetSpeaker(name=SPEAKER_EN).speech_seconds
    voice = full.find_voice(1, "core-en")
    full.analyst.CreateSample(parent=SPEAKER_EN, voice=voice.name)
    full.run_pending_jobs()
    provenance = full.viewer.GetProvenance(name=voice.name)
    assert provenance.voice.state == v1.Voice.STATE_CONFIRMED
    assert provenance.in_model
    assert provenance.model_speech_seconds > speech_seconds
    with expect_rpc_error("ABORTED"):
        full.analyst.CreateSample(parent=SPEAKER_FR, voice=voice.name)
    full.review_label(provenance.voice, "CLEAR")
    full.run_pending_jobs()
    assert full.viewer.GetSpeaker(name=SPEAKER_EN).speech_seconds == speech_seconds
    rejection = {"voice": full.find_voice(1, "core-en"), "verdict": "REJECT", "speaker": SPEAKER_EN}
    with expect_rpc_error("INVALID_ARGUMENT"):
        full.review_label(**rejection, add_to_model=True)


def test_speaker_without_samples_keeps_only_confirmed_labels(full):
    full.review_label(full.find_voice(3, "core-en"), "CONFIRM", SPEAKER_EN)
    for sample in list_samples(full, SPEAKER_EN):
        full.analyst.DeleteSample(name=sample.name)
    full.run_pending_jobs()
    assert full.viewer.GetSpeaker(name=SPEAKER_EN).state == v1.Speaker.STATE_EMPTY
    assert full.search_recording_ids(all_of=[SPEAKER_EN]) == [3]


def test_voices_of_deleted_speaker_become_one_unknown(full):
    full.review_label(full.find_voice(3, "core-en"), "CONFIRM", SPEAKER_EN)
    full.analyst.DeleteSpeaker(name=SPEAKER_EN)
    full.run_pending_jobs()
    assert full.search_recording_ids(all_of=[f"{CASE_NAME}/unknowns/3"]) == [1, 3, 5]
    assert create_speaker(full, "core-en") == f"{CASE_NAME}/speakers/4"


def test_speaker_merge_can_be_undone(full, sample):
    alias = full.enroll_speaker("core-en", "Alias", files=[sample / "probes/core-en.wav"])
    full.review_label(full.find_voice(1, "core-en"), "CONFIRM", alias)
    full.run_pending_jobs()
    before = full.get_labels_by_file(), list_samples(full, alias), list_samples(full, SPEAKER_EN)
    change = full.analyst.MergeSpeakers(name=SPEAKER_EN, other=alias)
    assert full.search_recording_ids(all_of=[SPEAKER_EN]) == [1, 3, 5]
    full.run_pending_jobs()
    assert full.search_recording_ids(all_of=[SPEAKER_EN], review="REVIEW_CONFIRMED") == [1]
    assert len(list_samples(full, SPEAKER_EN)) == 3
    with expect_rpc_error("NOT_FOUND"):
        full.viewer.GetSpeaker(name=alias)
    full.analyst.UndoChange(name=change.name)
    full.run_pending_jobs()
    assert (
        full.get_labels_by_file(),
        list_samples(full, alias),
        list_samples(full, SPEAKER_EN),
    ) == before


def test_clip_is_compared_with_one_speaker(full, sample, tmp_path):
    def compare_clip(path):
        return full.analyst.CompareClip(name=SPEAKER_EN, clip={"content": path.read_bytes()})

    assert compare_clip(sample / "probes/core-en.wav").match
    mismatch = compare_clip(sample / "probes/core-ru.wav")
    assert not mismatch.match
    assert mismatch.HasField("llr")
    assert mismatch.speech_seconds > 3
    assert (
        compare_clip(write_audio(tmp_path / "a.wav", make_silence(2))) == v1.CompareClipResponse()
    )


def test_copy_of_a_privileged_call_is_refused_as_a_sample(full, sample):
    full.mark_privileged(recording=f"{CASE_NAME}/recordings/1")
    content = (sample / "calls/call1.wav").read_bytes()
    with expect_rpc_error("FAILED_PRECONDITION"):
        full.analyst.UploadSample(parent=f"{CASE_NAME}/speakers/1", file="a.wav", content=content)
