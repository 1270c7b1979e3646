import numpy as np
import pytest
from scipy import signal
from tests.builders import make_speech

from voxskim.audio.degradation import LOSSY_CODECS, apply_lossy_codec


@pytest.mark.parametrize("codec", LOSSY_CODECS, ids=lambda codec: codec.encoder)
def test_lossy_codec_output_is_time_aligned(codec):
    samples = make_speech("core-en", 2)[0] / np.float32(32768)
    decoded = apply_lossy_codec(samples, codec, codec.bit_rates[0])
    assert len(decoded) == len(samples)
    assert abs(signal.correlate(decoded, samples).argmax() + 1 - len(samples)) <= 2
