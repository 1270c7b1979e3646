import io
import os
from pathlib import Path

import numpy as np
import pytest
from tests.builders import load_sample_audio, make_speech

from voxskim.audio.decode import decode_source
from voxskim.audio.sources import find_sources
from voxskim.client import read_clip
from voxskim.errors import UsageError
from voxskim.sample import SAMPLE

STEREO = np.vstack([make_speech("core-en", 1), make_speech("core-fr", 1)])


@pytest.mark.parametrize(
    "audio",
    [
        (STEREO, 8000),
        (STEREO.T, 8000.0),
        (np.int64(8000), STEREO),
        (STEREO / 32768, 8000),
        (STEREO.astype(np.int32) << 16, 8000),
        ((STEREO / 32768).tolist(), 8000),
        {"waveform": (STEREO / 32768).astype(np.float32), "sample_rate": 8000},
        {"array": STEREO.astype(">i2"), "sampling_rate": 8000, "path": "a.wav"},
    ],
)
def test_every_form_of_samples_decodes_to_the_same_audio(audio):
    (source,) = find_sources(audio)
    np.testing.assert_allclose(decode_source(source).samples, STEREO, atol=1)
    assert read_clip(audio).content == source.files[0].content


def test_file_objects_and_bytes_keep_their_order_and_get_distinct_names(monkeypatch):
    monkeypatch.chdir(SAMPLE / "calls")
    path, content = Path("call3.gsm"), Path("call1.wav").read_bytes()
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(write_descriptor, "wb") as pipe:
        pipe.write(content[:4000])
    with path.open("rb") as file, os.fdopen(read_descriptor, "rb") as pipe:
        file.read(10)
        sources = find_sources([content, file, "call3.gsm", io.BytesIO(content), pipe])
        assert not file.closed
    names = [str(source.path) for source in sources]
    assert names == ["audio-1", "call3-2.gsm", "call3.gsm", "audio-4", "audio-5"]
    assert sources[4].files[0].content == content[:4000]
    for source in (sources[1], *find_sources({"named.gsm": path.read_bytes()})):
        assert np.array_equal(decode_source(source).samples, load_sample_audio("calls/call3.gsm"))


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (STEREO, "needs its sample rate"),
        ((STEREO, 8), "sample_rate is 8,"),
        ((STEREO, 8000.5), "sample_rate is 8000.5"),
        ((STEREO.astype(float), 8000), r"Float samples lie in \[-1, 1\]"),
        ((np.full(80, np.nan), 8000), "the value nan"),
        ((STEREO.astype(np.int64), 8000), "dtype int64"),
        ((np.zeros((20, 20)), 8000), r"shape \(20, 20\)"),
        (io.StringIO("text"), "text mode"),
        (None, "not NoneType"),
        ({"a": "a.wav"}, "Pass paths in a list"),
        ([], "no recordings in the list"),
    ],
)
def test_invalid_audio_raises_usage_error(audio, message):
    with pytest.raises(UsageError, match=message):
        find_sources(audio)
