"""Checking spoken digits, by the fitted layer in English and by Whisper's decoder in Italian."""

import itertools
from collections import Counter

import numpy as np
import pytest
from tests.builders import make_silence, make_speech
from tests.telephony.spoken_digits import make_spoken_digits

from voxskim.audio import SAMPLE_RATE
from voxskim.engines.whisper.digits import load_ctc_checker, load_digit_checker
from voxskim.errors import UsageError
from voxskim.speech.recognition.ctc import compute_sequence_log_probability
from voxskim.speech.recognition.digits import extract_digit_audio


def has_digits(samples, digits, language="en"):
    return extract_digit_audio(samples, digits, load_digit_checker(language, "tiny")) is not None


@pytest.mark.parametrize("language", ["en", "it"])
def test_only_the_spoken_sequence_matches(language):
    samples = make_spoken_digits("407193", f"core-{language}")
    one_digit_changed, swapped, shorter, longer = "407183", "470193", "40719", "4071935"
    candidates = "407193", one_digit_changed, swapped, shorter, longer
    assert [digits for digits in candidates if has_digits(samples, digits, language)] == ["407193"]


@pytest.mark.parametrize("language", ["en", "it"])
def test_recording_of_all_ten_digits_matches_no_part_of_it(language):
    samples = make_spoken_digits("0123456789", f"core-{language}")
    assert not any(has_digits(samples, part, language) for part in ("012345", "024589"))


@pytest.mark.parametrize(
    "samples", [make_silence(0), make_silence(0.03), make_silence(3), make_speech("core-en")]
)
def test_audio_without_digits_does_not_match(samples):
    assert not has_digits(samples, "407193")


def test_only_the_audio_around_the_digits_is_extracted():
    digit_samples = make_spoken_digits("8265")
    noise = np.random.default_rng(0).normal(0, 30, (1, 4 * SAMPLE_RATE)).astype(np.int16)
    samples = np.hstack([noise, digit_samples, noise])
    extracted = extract_digit_audio(samples, "8265", load_ctc_checker())
    assert extracted.shape[1] == pytest.approx(digit_samples.shape[1], abs=1.2 * SAMPLE_RATE)


def test_sequence_probability_is_the_sum_over_its_alignments():
    posteriors = np.random.default_rng(0).dirichlet(np.ones(4), size=5)
    probabilities = Counter()
    for path in itertools.product(range(4), repeat=5):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != 3)
        probabilities[labels] += posteriors[range(5), path].prod()
    for labels in (1,), (2, 0), (0, 2, 1):
        log_probability = compute_sequence_log_probability(np.log(posteriors), labels)
        assert np.exp(log_probability) == pytest.approx(probabilities[labels])


def test_unsupported_language_is_named():
    with pytest.raises(UsageError, match="language 'xx'"):
        has_digits(make_spoken_digits("4071"), "4071", "xx")
