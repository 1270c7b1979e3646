"""The comparison's rules, on voiceprints whose LLRs are fixed by the test."""

import io
import math
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from tests.builders import make_speech, make_tone

from voxskim.audio.decode import AudioQuality, DecodedAudio, decode_audio
from voxskim.comparison.messages import build_comparison_message, parse_comparison_message
from voxskim.comparison.reference_trials import REFERENCE_TRIALS_KEY
from voxskim.comparison.results import ComparedFile, assign_file_names
from voxskim.comparison.scoring import compare_analyzed_files
from voxskim.comparison.sides import AnalyzedFile
from voxskim.errors import UsageError
from voxskim.speech.voice import SAMPLE_RATE, Turn, Voice, Voiceprint

SAME_LLR, DIFFERENT_LLR = 6.0, -8.0
ANNA, BRUNO, CARLA = np.eye(3, dtype=np.float32)


class CosineBackend:
    def adapt_to_people(self, people):
        return self

    def project_voiceprints(self, voiceprints):
        return np.array([voiceprint.vector for voiceprint in voiceprints])

    def compute_llrs(self, first, second):
        return DIFFERENT_LLR + (SAME_LLR - DIFFERENT_LLR) * first @ second.T


@pytest.fixture
def engine(classic):
    """Its reference trials have LLRs of -5 or 5, except for the short ones, which have 0."""
    trials = [[5, 1, 30, 10]] * 9 + [[-5, 0, 30, 10]] * 19 + [[7, 0, 10, 30]] + [[0, 1, 9, 1]] * 40
    parameters = {**classic.fitted_parameters, REFERENCE_TRIALS_KEY: np.array(trials, np.float16)}
    return replace(classic, backend=CosineBackend(), fitted_parameters=parameters)


def make_voice(vector, seconds, start=0, snr_db=20):
    return Voice((Turn(start, start + seconds),), 0, Voiceprint(vector, seconds, snr_db))


def make_file(sha256, *voices):
    return AnalyzedFile(ComparedFile("", sha256=sha256), [make_voice(*voice) for voice in voices])


def analyze_samples(sha256, samples, *voices):
    audio = DecodedAudio(samples, AudioQuality(None, 0, 20))
    return AnalyzedFile.from_analysis(sha256, audio, voices)


@pytest.mark.parametrize(
    ("vector", "llr", "phrase"),
    [(ANNA, SAME_LLR, "moderately strong support for"), (BRUNO, DIFFERENT_LLR, "evidence against")],
)
def test_one_voice_on_each_side_gives_its_llr(engine, vector, llr, phrase):
    known = [make_file("a", (ANNA, 10)), make_file("b", (ANNA, 5))]
    result = compare_analyzed_files(known, [make_file("c", (vector, 10))], engine)
    assert (result.outcome, result.llr, result.warnings) == ("scored", pytest.approx(llr), ())
    assert f"{phrase} the proposition that the known person is the" in result.conclusion
    assert [(v.speech_seconds, v.file_ids) for v in result.known.voices] == [(15, ["K1", "K2"])]


def test_several_questioned_voices_give_the_mean_likelihood_ratio(engine):
    questioned = [make_file("b", (BRUNO, 20), (ANNA, 6)), make_file("c", (CARLA, 9))]
    result = compare_analyzed_files([make_file("a", (ANNA, 10))], questioned, engine)
    assert result.llr == pytest.approx(SAME_LLR - math.log(3), abs=1e-4)
    assert [pair.llr for pair in result.pairs] == [DIFFERENT_LLR, DIFFERENT_LLR, SAME_LLR]
    assert "one of the 3 questioned voices" in result.conclusion


def test_two_known_voices_give_no_llr_until_one_is_selected(engine):
    sides = [make_file("a", (BRUNO, 20), (ANNA, 10))], [make_file("b", (BRUNO, 10))]
    result = compare_analyzed_files(*sides, engine)
    assert (result.outcome, result.llr, len(result.pairs)) == ("ambiguous-known-voice", None, 2)
    assert compare_analyzed_files(*sides, engine, 1).llr == pytest.approx(SAME_LLR)
    assert compare_analyzed_files(*sides, engine, 2).llr == pytest.approx(DIFFERENT_LLR)
    with pytest.raises(UsageError, match="no known voice 3: the known side has 2"):
        compare_analyzed_files(*sides, engine, 3)


@pytest.mark.parametrize(
    "known",
    [
        [make_file("a", (BRUNO, 30), (ANNA, 5)), make_file("b", (ANNA, 5))],
        [make_file("a", (BRUNO, 4), (ANNA, 40))],
    ],
    ids=["in-more-files", "far-longer"],
)
def test_other_known_voice_is_left_out_with_a_warning(engine, known):
    result = compare_analyzed_files(known, [make_file("c", (BRUNO, 10))], engine)
    assert result.llr == pytest.approx(DIFFERENT_LLR)
    assert result.warnings[0].startswith("known voice 2 (")


@pytest.mark.parametrize(
    ("known", "questioned", "outcome"),
    [
        (make_file("a", (ANNA, 2.9)), make_file("b", (ANNA, 10)), "too-little-speech"),
        (make_file("a"), make_file("b", (ANNA, 10)), "too-little-speech"),
        (make_file("a", (ANNA, 10)), make_file("b"), "too-little-speech"),
        (make_file("a", (ANNA, 10)), make_file("a", (ANNA, 10)), "same-recording"),
        (make_file("a", (ANNA, 10)), AnalyzedFile.from_error("it is empty"), "unreadable"),
    ],
)
def test_unusable_side_gives_no_score_anywhere(engine, known, questioned, outcome):
    result = compare_analyzed_files([known], [questioned], engine)
    assert (result.outcome, result.llr, result.pairs) == (outcome, None, ())
    assert "No LLR" in result.to_html() and "<svg" not in result.to_html()
    assert parse_comparison_message(build_comparison_message(result)) == result


def test_copies_are_left_out_and_the_other_files_are_compared(engine):
    known = [make_file("a", (ANNA, 10))] * 2
    questioned = [make_file("a", (ANNA, 10)), make_file("b", (BRUNO, 2, 0, 3))]
    result = compare_analyzed_files(known, questioned, engine)
    assert (result.llr, result.known.voices[0].speech_seconds) == (DIFFERENT_LLR, 10)
    assert result.warnings == (
        "K2 is left out: it repeats audio of K1",
        "Q1 is left out: it repeats audio of K1",
        "questioned voice 1 has only 2.0 s of speech",
        "questioned voice 1 is noisy: its SNR is 3 dB",
    )


def test_transcoded_excerpt_is_the_same_recording_but_shared_music_is_not(engine):
    speech, music = make_speech("core-en"), make_speech("core-it", 3)
    file = io.BytesIO()
    soundfile.write(file, speech[0, 12_345:] // 2, SAMPLE_RATE, "GSM610", format="WAV")
    known = analyze_samples("a", np.hstack([music, speech]), make_voice(ANNA, 8, start=3))
    excerpt = analyze_samples("b", decode_audio(file, "b.wav").samples, make_voice(ANNA, 5))
    assert compare_analyzed_files([known], [excerpt], engine).outcome == "same-recording"

    other_samples = np.hstack([music, make_speech("core-fr"), make_tone(1, 440)])
    other = analyze_samples("c", other_samples, make_voice(BRUNO, 8, start=3))
    assert compare_analyzed_files([known], [other], engine).outcome == "scored"


def test_report_plots_reference_trials_of_similar_duration_and_escapes_names(engine):
    sides = [make_file("a" * 64, (ANNA, 20))], [make_file("b" * 64, (ANNA, 10))]
    result = compare_analyzed_files(*sides, engine)
    trials = result.reference_trials
    assert (sum(trials.same_speaker_counts), sum(trials.different_speaker_counts)) == (9, 20)
    assert (trials.same_speaker_below_count, trials.different_speaker_above_count) == (9, 1)
    assert parse_comparison_message(build_comparison_message(result)) == result

    html = assign_file_names(result, ["<script>.wav", "q.wav"]).to_html()
    assert "&lt;script&gt;.wav" in html and "<script" not in html
    for expected in ("<svg", "This comparison: +6.0", "1 of the 20", "a" * 64, engine.digest):
        assert expected in html
    assert "come from the data that the engine was fitted on" in html

    parameters = dict(engine.fitted_parameters)
    del parameters[REFERENCE_TRIALS_KEY]
    result = compare_analyzed_files(*sides, replace(engine, fitted_parameters=parameters))
    assert result.reference_trials is None and "there is no plot" in result.to_html()
