import pytest

from voxskim.errors import UsageError
from voxskim.evaluation.word_metrics import (
    Utterance,
    normalize_words,
    read_reference_words,
    score_words,
)
from voxskim.speech.voice import Turn

REFERENCE = [
    Utterance(Turn(0, 2), "ann", "my code is four two [noise]"),
    Utterance(Turn(3, 4), "bob", "thank you"),
]


def test_speakers_are_matched_and_spelling_is_normalized():
    hypothesis = [
        Utterance(Turn(0, 2), "1", "My code is 42."),
        Utterance(Turn(4, 5), "0", "Thank you!"),
    ]
    report = score_words(REFERENCE, hypothesis)
    assert (report.error_count, report.word_count, report.outside_seconds) == (0, 7, (0, 0.5))


def test_word_of_wrong_speaker_is_deletion_and_insertion():
    report = score_words(REFERENCE, [Utterance(Turn(0, 4), "0", "My code is 42. Thank you.")])
    assert report.cpwer == pytest.approx(100 * 4 / 7)
    assert score_words(REFERENCE, []).cpwer == 100


def test_unspaced_script_is_scored_by_character():
    assert normalize_words("明天见。OK", "zh") == ["明", "天", "见", "ok"]


def test_invalid_reference_error_names_row(tmp_path):
    path = tmp_path / "transcripts.tsv"
    path.write_text("call\tstart\tend\tspeaker\ttext\na\t0\t1\tann\thi\na\t2\t1\tann\tbye\n")
    with pytest.raises(UsageError, match="row 3"):
        read_reference_words(path)
