import numpy as np
import pytest
import soxr
from tests.builders import ENROLLED_SPEAKERS, load_sample_audio, make_speech, make_tone

from voxskim.audio import SAMPLE_RATE
from voxskim.audio.degradation import add_noise, apply_handset_filter, apply_wav_codec
from voxskim.speech.dsp.fingerprint import (
    compute_fingerprint,
    deserialize_fingerprint,
    matches_known_fingerprint,
    serialize_fingerprint,
)
from voxskim.speech.voice import Turn

UTTERANCE = make_speech("core-fr", 4)[0] / 32768
UNRELATED_FINGERPRINTS = [
    compute_fingerprint(load_sample_audio(f"speakers/{voice}/first.mp3")[0])
    for voice in ENROLLED_SPEAKERS
]
RNG = np.random.default_rng(0)


def add_white_noise(samples, snr_db):
    return add_noise(samples, RNG.standard_normal(len(samples)), snr_db)


COPIES = {
    "exact": UTTERANCE,
    "quiet": UTTERANCE / 30,
    "after a bang": np.hstack([RNG.uniform(-1, 1, SAMPLE_RATE), UTTERANCE / 100]),
    "clipped": np.clip(UTTERANCE * 8, -1, 1),
    "half a frame late": np.pad(UTTERANCE, (1240, 0)),
    "three codecs": apply_wav_codec(
        apply_wav_codec(apply_wav_codec(UTTERANCE, "ULAW")[77:], "IMA_ADPCM")
    ),
    "another phone": apply_wav_codec(apply_handset_filter(add_white_noise(UTTERANCE, 15), RNG)),
    "a part": apply_wav_codec(UTTERANCE[SAMPLE_RATE + 11 : 2 * SAMPLE_RATE + 2000]),
    "among new speech": np.hstack(
        [make_speech("core-fr")[0, -3 * SAMPLE_RATE :] / 32768, UTTERANCE[: 2 * SAMPLE_RATE]]
    ),
    "lost packets": np.delete(UTTERANCE, (np.arange(len(UTTERANCE)) % 9000) < 160),
}


@pytest.mark.parametrize("copy", COPIES)
def test_degraded_copy_matches(copy):
    assert matches_known_fingerprint(
        compute_fingerprint(COPIES[copy]),
        [*UNRELATED_FINGERPRINTS, compute_fingerprint(UTTERANCE), *UNRELATED_FINGERPRINTS],
    )


def test_same_speaker_with_other_words_does_not_match():
    assert not matches_known_fingerprint(compute_fingerprint(UTTERANCE), UNRELATED_FINGERPRINTS)


def test_same_words_at_another_speed_do_not_match():
    assert not matches_known_fingerprint(
        compute_fingerprint(soxr.resample(UTTERANCE, SAMPLE_RATE, SAMPLE_RATE * 1.03)),
        [compute_fingerprint(UTTERANCE)],
    )


@pytest.mark.parametrize("mains_hz", [50, 60, 120])
def test_shared_beep_and_hum_do_not_match(mains_hz):
    def fingerprint_attempt(speech):
        line = (
            np.hstack(
                [
                    add_white_noise(make_tone(0.4, 700)[0].astype(float), 50),
                    np.zeros(3 * SAMPLE_RATE),
                    speech[0],
                ]
            )
            / 32768
        )
        hum = (
            make_tone(len(line) / SAMPLE_RATE, *range(mains_hz, 9 * mains_hz, mains_hz))[0] / 32768
        )
        return compute_fingerprint(apply_wav_codec(add_noise(line, hum, 20), "ULAW"))

    first, second = np.hsplit(make_speech("core-en")[:, : 7 * SAMPLE_RATE], 2)
    assert not matches_known_fingerprint(fingerprint_attempt(first), [fingerprint_attempt(second)])


@pytest.mark.parametrize("samples", [np.zeros(0), np.ones(100), np.zeros(SAMPLE_RATE)])
def test_empty_or_silent_audio_does_not_match(samples):
    assert not matches_known_fingerprint(
        compute_fingerprint(samples), [compute_fingerprint(samples), *UNRELATED_FINGERPRINTS]
    )
    assert not matches_known_fingerprint(compute_fingerprint(UTTERANCE), [])


def test_serialized_fingerprint_has_format_version():
    stored = serialize_fingerprint(UNRELATED_FINGERPRINTS[0])
    assert np.array_equal(deserialize_fingerprint(stored), UNRELATED_FINGERPRINTS[0])
    with pytest.raises(ValueError, match="VXF2"):
        deserialize_fingerprint(b"VXF2" + stored[4:])


def test_looped_background_noise_is_not_fingerprinted():
    noise = np.random.default_rng(1).normal(0, 10 ** (-67 / 20), 3 * SAMPLE_RATE)
    first, second = (
        compute_fingerprint(np.hstack([make_speech(voice, 3)[0] / 32768, noise]), [Turn(0, 3)])
        for voice in ("core-fr", "core-it")
    )
    assert not matches_known_fingerprint(first, [second])
