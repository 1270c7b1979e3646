"""Real file formats, from `VOXSKIM_SHARED`. Its README gives the expected results."""

import math
import os
from pathlib import Path

import numpy as np
import pytest
import soxr
from scipy.io import wavfile

import voxskim
from voxskim.audio.decode import decode_audio
from voxskim.client.delivery import DeliveryOptions, read_delivery
from voxskim.errors import UnreadableAudioError

if "VOXSKIM_SHARED" not in os.environ:
    pytest.fail("Set VOXSKIM_SHARED to the directory with formats/ and speech/.", pytrace=False)
SHARED = Path(os.environ["VOXSKIM_SHARED"])
FORMATS = SHARED / "formats"
EXPECTED_SPEAKERS = {"ls1650", "ls1993"}


@pytest.fixture(scope="module")
def skimmer():
    with voxskim.Skimmer(SHARED / "speech/case/speakers") as skimmer:
        yield skimmer


@pytest.fixture(scope="module", params=["neural", "classic"])
def result(request, skimmer):
    directories = [FORMATS / name for name in ("same-call", "no-speech", "damaged", "public")]
    if request.param == "neural":  # enrolling takes longer than the files do
        return skimmer.skim(directories)
    return voxskim.skim(directories, SHARED / "speech/case/speakers", engine=request.param)


def get_recordings(result, directory):
    return {r.path.name: r for r in result.recordings if r.path.parent.name == directory}


def has_expected_speakers(result, recording):
    """With the `classic` engine, a voice's best possible match also counts."""
    names = [
        voice.possible_matches[0]
        if result.engine == "classic" and voice.kind != "speaker" and voice.possible_matches
        else voice.label
        for voice in recording.voices
    ]
    return sorted(names) == sorted(EXPECTED_SPEAKERS)


def test_every_format_gives_same_two_speakers(result):
    outcomes = {
        name: (abs(r.seconds - 20) <= 0.2, r.quality.damage, has_expected_speakers(result, r))
        for name, r in get_recordings(result, "same-call").items()
    }
    assert len(outcomes) == 26
    assert {
        name: outcome for name, outcome in outcomes.items() if outcome != (True, None, True)
    } == {}


def test_non_speech_gives_no_voices(result):
    silent = get_recordings(result, "no-speech")
    assert len(silent) == 7
    assert [
        name for name, r in (silent | get_recordings(result, "public")).items() if r.voices
    ] == []
    assert all(math.isfinite(recording.quality.snr) for recording in silent.values())


@pytest.mark.parametrize("engine", ["neural", "classic"])
def test_enrollment_from_non_speech_fails(engine):
    rejected = voxskim.score(FORMATS / "same-call/pcm16.wav", FORMATS / "no-speech", engine=engine)
    assert rejected.speakers == ()
    assert ["enrollment needs 3 s" in failure.reason for failure in rejected.failures] == [True] * 7


def test_damaged_files_are_marked_or_rejected(result):
    damaged_recordings = get_recordings(result, "damaged")
    assert sorted(damaged_recordings) == ["cut-short.mp3", "cut-short.wav", "hole.mp3"]
    for recording in damaged_recordings.values():
        assert recording.quality.damage
        assert has_expected_speakers(result, recording)
    rejected = {f.path.name: f.reason for f in result.failures if f.path.parent.name == "damaged"}
    assert rejected.pop("empty.wav") == "the file is empty"
    assert ["text, not audio" in reason for reason in rejected.values()] == [True, True]


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
@pytest.mark.parametrize("path", sorted(FORMATS.glob("public/*.wav")), ids=lambda path: path.name)
def test_unusual_wav_header_matches_scipy_or_is_rejected(path):
    if any(mark in path.name for mark in ("-be", "36bit", "45bit", "53bit")):
        with pytest.raises(UnreadableAudioError, match="not supported"):
            decode_audio(path, path.name)
        return
    samples = decode_audio(path, path.name).samples
    if "ulaw" in path.name:  # which SciPy does not read
        assert samples.shape == (1, 9)
        return
    rate, data = wavfile.read(path)
    expected = data.reshape(len(data), -1).astype(float)
    if data.dtype.kind != "f":
        expected = expected / 2.0 ** (8 * data.itemsize - 1) - (data.dtype.kind == "u")
    if rate != 8000:
        expected = soxr.resample(expected, rate, 8000)
    np.testing.assert_allclose(samples.T, expected * 32768, atol=1.5)


def list_speaker_names(recording):
    return {voice.label for voice in recording.voices}


def test_gaps_keep_later_times_and_joined_mp3_is_intact(skimmer):
    result = skimmer.skim([FORMATS / "gaps", FORMATS / "same-call/pcm16.wav"])
    original_end = max(voice.turns[-1].end for voice in result.recordings[-1].voices)
    recordings = get_recordings(result, "gaps")
    for name, gap_seconds in {"gap.ts": 8, "live.webm": 8, "two-joined.mp3": 0}.items():
        recording = recordings[name]
        assert recording.seconds == pytest.approx(20 + gap_seconds, abs=0.25), name
        assert bool(recording.quality.damage) == bool(gap_seconds), name
        assert list_speaker_names(recording) == EXPECTED_SPEAKERS, name
        end = max(voice.turns[-1].end for voice in recording.voices)
        assert end == pytest.approx(original_end + gap_seconds, abs=0.5), name


def test_headerless_files_need_an_option_only_if_raw(skimmer):
    result = skimmer.skim(FORMATS / "headerless")
    outcomes = [(r.seconds, list_speaker_names(r)) for r in result.recordings]
    assert outcomes == [(20, EXPECTED_SPEAKERS)] * 3
    [failure] = result.failures
    assert "--raw-format s16le:8000:2" in failure.reason

    delivery = read_delivery([FORMATS / "headerless"], DeliveryOptions(raw_format="s16le:8000:2"))
    [raw] = skimmer.skim(
        r.source for r in delivery.recordings if r.source.path == failure.path
    ).recordings
    assert (raw.seconds, list_speaker_names(raw)) == (20, {"ls1255", "ls4572"})
