from dataclasses import replace

import numpy as np
import pytest
from tests.builders import make_conversation, make_silence, make_speech, make_tone

from voxskim.audio.signalling import synthesize_line_signal
from voxskim.errors import TooLittleSpeechError
from voxskim.speech.serialization import (
    deserialize_speaker_model,
    deserialize_voices,
    serialize_speaker_model,
    serialize_voices,
)
from voxskim.speech.stages import analyze as analyze_module
from voxskim.speech.stages.analyze import (
    analyze_clip,
    analyze_clip_voices,
    analyze_enrollment,
    analyze_recording,
    analyze_turns,
)
from voxskim.speech.stages.enroll import build_speaker_model, select_enrollment_voices
from voxskim.speech.stages.score import score_against_speakers
from voxskim.speech.voice import SAMPLE_RATE, Turn

SPEAKER_EN, SPEAKER_IT, SPEAKER_RU = "core-en", "core-it", "core-ru"


@pytest.fixture(params=["neural", "classic"])
def engine(request):
    return request.getfixturevalue(request.param)


def get_duration_seconds(samples):
    return samples.shape[1] / SAMPLE_RATE


def make_stereo_call():
    """Return two consecutive speakers, one per channel."""
    first, second = make_speech(SPEAKER_EN), make_speech(SPEAKER_IT)
    return np.block([[first, np.zeros_like(second)], [np.zeros_like(first), second]])


def assert_two_consecutive_voices(voices):
    change_seconds = get_duration_seconds(make_speech(SPEAKER_EN))
    assert len(voices) == 2
    assert (
        voices[0].turns[-1].end < change_seconds + 0.5
        and voices[1].turns[0].start > change_seconds - 0.5
    )
    assert min(voice.duration_seconds for voice in voices) > 6


def test_two_speakers_on_one_channel_give_two_voices(engine):
    assert_two_consecutive_voices(
        analyze_recording(make_conversation(SPEAKER_EN, SPEAKER_IT), engine)
    )


def test_diarization_is_gain_invariant(engine):
    assert_two_consecutive_voices(
        analyze_recording(make_conversation(SPEAKER_EN, SPEAKER_IT) // 40, engine)
    )


@pytest.mark.parametrize(
    ("leak", "delay", "gain"),
    [(0, 0, 1), (0.05, 0, 1), (0.3, 0, 1), (0.15, 1200, 1), (0.1, 0, 0.2)],
)
def test_crosstalk_gives_no_extra_voice(engine, leak, delay, gain):
    stereo = make_stereo_call()
    mixed = (0.7 * stereo + 0.7 * leak * np.roll(stereo[::-1], delay, axis=1)) * [[1], [gain]]
    voices = analyze_recording(mixed.astype(np.int16), engine)
    assert_two_consecutive_voices(voices)
    assert [voice.channel for voice in voices] == [0, 1]


def test_simultaneous_speech_on_two_channels_is_kept(engine):
    voices = analyze_recording(
        np.vstack([make_speech(SPEAKER_EN, 7), make_speech(SPEAKER_IT, 7)]), engine
    )
    assert sorted(voice.channel for voice in voices) == [0, 1]
    assert min(voice.duration_seconds for voice in voices) > 5.5


def test_overlap_on_one_channel_is_assigned_to_both_voices(neural):
    first, second = make_speech(SPEAKER_EN, 7) // 2, make_speech(SPEAKER_IT, 7) // 2
    mixed = np.hstack([first, make_silence(4)]) + np.hstack([make_silence(4), second])
    earlier, later = analyze_recording(mixed, neural)
    assert earlier.turns[-1].end - later.turns[0].start > 1.5


@pytest.mark.parametrize("other", [0, 1, -1, 0.3])
def test_silent_or_duplicate_channel_is_ignored(classic, other):
    mono = make_conversation(SPEAKER_EN, SPEAKER_IT) // 2
    stereo = np.vstack([(mono * other).astype(np.int16), mono])
    assert [voice.turns for voice in analyze_recording(stereo, classic)] == [
        voice.turns for voice in analyze_recording(mono, classic)
    ]


@pytest.mark.parametrize("length", [0, 1, 79, 400, 1500, 40_000])
def test_silence_and_noise_of_any_length_give_no_voice(engine, length):
    noise = np.random.default_rng(0).integers(-3000, 3000, (1, length)).astype(np.int16)
    assert analyze_recording(noise, engine) == analyze_recording(0 * noise, engine) == []


def test_tones_and_melodies_give_no_voice(engine):
    sounds = [
        synthesize_line_signal(5 * SAMPLE_RATE, np.random.default_rng([9, seed]))
        for seed in range(8)
    ]
    samples = np.hstack([8000 * sound / np.abs(sound).max() for sound in sounds])
    assert analyze_recording(samples[None].astype(np.int16), engine) == []


def test_ringback_tone_is_excluded_from_turns(engine):
    (voice,) = analyze_recording(
        np.hstack([make_tone(2, 440, 480), make_silence(1), make_speech(SPEAKER_EN)]), engine
    )
    assert voice.turns[0].start > 2.8


def test_voices_are_merged_across_blocks_for_any_core_count(neural, monkeypatch):
    monkeypatch.setattr(analyze_module, "MAX_BLOCK_SECONDS", 17)
    voices = analyze_recording(
        make_conversation(SPEAKER_EN, SPEAKER_IT, SPEAKER_EN, SPEAKER_IT), neural
    )
    assert [voice.duration_seconds > 12 for voice in voices] == [True, True]
    assert serialize_voices(
        analyze_recording(
            make_conversation(SPEAKER_EN, SPEAKER_IT, SPEAKER_EN, SPEAKER_IT), neural, core_count=3
        )
    ) == serialize_voices(voices)


def test_call_is_encoded_about_once(neural, monkeypatch):
    encoder_class, frame_counts = type(neural.components.segment_encoder), []
    encode_cells = encoder_class.encode_cells

    def count_frames(encoder, spectra):
        frame_counts.append(len(spectra))
        return encode_cells(encoder, spectra)

    monkeypatch.setattr(encoder_class, "encode_cells", count_frames)
    voices = analyze_recording(make_conversation(SPEAKER_EN, SPEAKER_IT), neural)
    speech_seconds = sum(voice.voiceprint.speech_seconds for voice in voices)
    assert len(voices) == 2
    assert sum(frame_counts) / 100 == pytest.approx(speech_seconds)


def test_lost_packets_barely_change_the_voiceprint(neural):
    samples = make_speech(SPEAKER_EN)
    is_received = (np.random.default_rng(0).random(samples.shape[1] // 160 + 1) > 0.2).repeat(160)
    intact, damaged = (
        analyze_clip(clip, neural).voiceprint.vector
        for clip in (samples, samples * is_received[: samples.shape[1]])
    )
    assert intact @ damaged > 0.95


def test_clip_voices_are_ordered_by_duration(neural):
    clip = np.hstack([make_speech(SPEAKER_RU, 5), make_speech(SPEAKER_EN)])
    longer, shorter = analyze_clip_voices(clip, neural)
    assert longer.turns[0].start > 4.5 and shorter.turns[-1].end < 5.5


def test_analyze_turns_counts_only_speech_in_the_turns(classic):
    samples = make_stereo_call()
    full_range = [Turn(0, get_duration_seconds(samples))]
    assert 6 < analyze_turns(samples, full_range, 1, classic).voiceprint.speech_seconds < 11
    assert analyze_turns(samples, [Turn(11, 17)], None, classic).channel == 1
    assert not analyze_turns(samples, [Turn(11, 17)], 0, classic).voiceprint.is_scorable
    assert not analyze_turns(samples, [Turn(99, 100)], None, classic).voiceprint.is_scorable


def test_short_speech_is_neither_enrolled_nor_scored(classic):
    long_voice = analyze_clip(make_speech(SPEAKER_EN), classic)
    with pytest.raises(TooLittleSpeechError, match="needs 3 s"):
        build_speaker_model([analyze_clip(make_speech(SPEAKER_EN, 2), classic)], classic)
    short_voice = analyze_turns(make_speech(SPEAKER_EN, 1), [Turn(0, 0.5)], 0, classic)
    no_llrs, llrs = score_against_speakers(
        [short_voice, long_voice], [build_speaker_model([long_voice], classic)], classic
    )
    assert no_llrs is None and llrs[0] > 3


def test_enrollment_selects_the_voice_common_to_all_recordings(neural):
    calls = [make_conversation(SPEAKER_IT, SPEAKER_EN), make_conversation(SPEAKER_EN, SPEAKER_RU)]
    selection = select_enrollment_voices(
        [analyze_recording(call, neural) for call in calls], neural
    )
    assert selection == [[False, True], [True, False]]


@pytest.mark.parametrize(
    ("turn_count", "weight_count", "is_merged"),
    [(2, 4, True), (8, 4, False), (2, 3, False)],
    ids=["one change", "conversation", "merger of format 1"],
)
def test_enrollment_merges_on_weak_evidence_unless_voices_take_turns(
    classic, turn_count, weight_count, is_merged
):
    weights = np.append(np.zeros(weight_count - 1), -1)  # log odds of -1 for every pair
    engine = replace(classic, diarizer=replace(classic.diarizer, merge_weights=weights))
    samples = np.tile(
        np.hstack([make_speech(SPEAKER_EN, 4), make_speech(SPEAKER_IT, 4)]), turn_count // 2
    )
    voice_count = len(analyze_recording(samples, engine))
    assert voice_count > 1
    assert len(analyze_enrollment(samples, engine)) == (1 if is_merged else voice_count)


def test_enrollment_of_two_consecutive_people_has_two_voices(neural):
    samples = np.hstack([make_speech(SPEAKER_RU, 5), make_speech(SPEAKER_EN)])
    voices = analyze_enrollment(samples, neural)
    assert select_enrollment_voices([voices], neural) == [[False, True]]


def test_serialized_voices_and_model_give_the_same_scores(classic):
    voices = analyze_recording(make_conversation(SPEAKER_EN, SPEAKER_IT), classic)
    model = build_speaker_model(voices[:1], classic)
    stored = deserialize_voices(serialize_voices(voices))
    assert [voice.turns for voice in stored] == [voice.turns for voice in voices]
    np.testing.assert_allclose(
        score_against_speakers(
            stored, [deserialize_speaker_model(serialize_speaker_model(model))], classic
        ),
        score_against_speakers(voices, [model], classic),
        atol=1e-4,
    )
