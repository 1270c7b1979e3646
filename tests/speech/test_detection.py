import numpy as np
import pytest

from voxskim.speech.diarization.vad import drop_distant_talk
from voxskim.speech.dsp.concealment import conceal_packet_loss

TONE = (0.1 * np.sin(2 * np.pi * np.arange(8000) / 50)).astype(np.float32)


@pytest.mark.parametrize("fill_value", [0, 8 / 32768], ids=["zero", "A-law silence"])
def test_lost_packet_is_filled_from_its_neighbors(fill_value):
    damaged = TONE.copy()
    damaged[1003:1163] = fill_value
    assert conceal_packet_loss(damaged) == pytest.approx(TONE, abs=1e-4)


@pytest.mark.parametrize("gap", [slice(0), slice(160), slice(1000, 3000), slice(-160, None)])
def test_intact_audio_and_other_silence_are_unchanged(gap):
    waveform = TONE.copy()
    waveform[gap] = 0
    assert np.array_equal(conceal_packet_loss(waveform), waveform)


@pytest.mark.parametrize(
    ("runs", "expected_frame_count"),
    [
        pytest.param([(600, 1e-3, 3)], 0, id="distant talk"),
        pytest.param([(300, 1e-3, 3), (300, 1e-3, 8)], 600, id="quiet side"),
        pytest.param([(60, 1e-3, 3), (100, 1e-3, 8)], 100, id="one clear phrase"),
        pytest.param([(100, 0.1, 3)], 100, id="soft speech"),
    ],
)
def test_only_faint_doubtful_speech_is_dropped(runs, expected_frame_count):
    """Each run has a frame count, a power and log odds. A loud, clear run precedes them."""
    counts, powers, log_odds = zip(
        *(part for run in [(1000, 1, 10), *runs] for part in (run, (50, 0, -5))), strict=True
    )
    powers, log_odds = np.repeat(powers, counts), np.repeat(log_odds, counts)
    speech_mask = drop_distant_talk(powers > 0, powers, log_odds)
    assert speech_mask.sum() == 1000 + expected_frame_count
