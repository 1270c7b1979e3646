import numpy as np
import pytest
from tests.builders import make_speech, write_audio

from voxskim.fitting.simulation import conversation
from voxskim.fitting.simulation.corpus import read_clean_recording, sample_clip
from voxskim.speech.dsp.runs import find_runs
from voxskim.speech.dsp.spectrum import HOP_SAMPLES


@pytest.fixture(scope="module")
def session_path(tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("speaker") / "session.wav", make_speech("core-en"))


def test_clips_of_the_two_halves_partition_the_speech(session_path):
    rng = np.random.default_rng(0)
    first, second = (sample_clip(session_path, 300, rng, half_index) for half_index in (0, 1))
    assert not np.shares_memory(first[0], second[0])
    assert first[1].sum() + second[1].sum() == read_clean_recording(session_path)[1].sum()


def test_isolated_words_are_short_and_fill_the_conversation(session_path, monkeypatch):
    monkeypatch.setattr(conversation, "_ISOLATED_WORDS_PROBABILITY", 1)
    waveforms, activity = conversation.simulate_conversation(
        [[session_path]], 0, 60, np.random.default_rng(0)
    )
    words = find_runs(activity[0])
    assert np.diff(words).max() < 80 and words[-1, 1] > 5500
    assert np.array_equal(waveforms.reshape(-1, HOP_SAMPLES).any(axis=1), activity[0])
