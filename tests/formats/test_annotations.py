import pytest
from tests.annotation_readers import read_eaf_tiers, read_textgrid_tiers, read_webvtt_cues
from tests.commands import run_cli

from voxskim.formats.annotations import ANNOTATION_FORMATTERS, AnnotatedVoice, Annotation, Interval
from voxskim.formats.safe_names import sanitize_file_name
from voxskim.local.results import LabelledVoice
from voxskim.local.transcript_outputs import format_transcript
from voxskim.local.transcription import TranscribedRecording
from voxskim.speech.transcript import Transcript, Word
from voxskim.speech.voice import Turn

TIER_READERS = {"TextGrid": read_textgrid_tiers, "eaf": read_eaf_tiers}
SPEAKER = 'Zoë "Z" <b>&'


def write_annotation(directory, extension, voices, notices=()):
    path = directory / f"call.{extension}"
    path.write_text(ANNOTATION_FORMATTERS[extension](Annotation("call.wav", 10, voices, notices)))
    return path


@pytest.mark.parametrize("extension", TIER_READERS)
def test_tiers_keep_text_and_resolve_overlaps_and_name_collisions(tmp_path, extension):
    words = [Interval(1, 1.6, "北京"), Interval(1.5, 2, "a\x07\nb"), Interval(2, 2, '"c"')]
    voices = [
        AnnotatedVoice(SPEAKER, [(1, 2.5), (4, 5)], [Interval(1, 2, "北京 -->")], words),
        AnnotatedVoice(SPEAKER, [(2, 10.25)]),
    ]
    path = write_annotation(tmp_path, extension, voices, [Interval(0, 0.5, "[redacted]")])
    assert TIER_READERS[extension](path) == {
        SPEAKER: [(1, 2.5, SPEAKER), (4, 5, SPEAKER)],
        f"{SPEAKER} - text": [(1, 2, "北京 -->")],
        f"{SPEAKER} - words": [(1, 1.6, "北京"), (1.6, 2, "a\\x07 b"), (2, 2.001, '"c"')],
        f"{SPEAKER} #2": [(2, 10.25, SPEAKER)],
        "voxskim": [(0, 0.5, "[redacted]")],
    }


@pytest.mark.parametrize("extension", TIER_READERS)
def test_recording_without_speech_has_one_empty_tier(tmp_path, extension):
    assert TIER_READERS[extension](write_annotation(tmp_path, extension, [])) == {"voxskim": []}


def test_webvtt_has_segments_or_else_turns(tmp_path):
    voices = [AnnotatedVoice("Bo", [(3, 4)]), AnnotatedVoice("A<", [(1, 2)])]
    assert read_webvtt_cues(write_annotation(tmp_path, "vtt", voices)) == [
        (1, 2, "<v A&lt;>A&lt;"),
        (3, 4, "<v Bo>Bo"),
    ]
    voices[0] = AnnotatedVoice("Bo", [(3, 4)], [Interval(3, 3.5, "Hello.")])
    assert read_webvtt_cues(write_annotation(tmp_path, "vtt", voices)) == [(3, 3.5, "<v Bo>Hello.")]


def test_skim_writes_the_turns_of_its_json_in_each_format(sample, tmp_path):
    result = run_cli(
        *("skim", sample / "calls/call3.gsm", "--engine=classic", "--jobs=1", "--json=-"),
        *("--textgrid", tmp_path / "one.textgrid", "--eaf", tmp_path, "--vtt", tmp_path),
    )
    expected_tiers = {
        voice["label"]: [(turn["start"], turn["end"], voice["label"]) for turn in voice["turns"]]
        for voice in result.json["recordings"][0]["voices"]
    }
    assert expected_tiers
    assert read_textgrid_tiers(tmp_path / "one.textgrid") == expected_tiers
    assert read_eaf_tiers(tmp_path / "call3.eaf") == expected_tiers
    assert len(read_webvtt_cues(tmp_path / "call3.vtt")) == sum(map(len, expected_tiers.values()))


def test_transcribed_file_has_text_and_word_tiers(tmp_path):
    voice = LabelledVoice("speaker", "Bo", (Turn(1, 3),), 0, {"Bo": 5})
    words = Word(1, 1.5, "Good", 0.9, 0), Word(1.5, 2, "day.", 0.9, 0)
    transcript = Transcript(words, ("en",), "model", "digest")
    recording = TranscribedRecording(tmp_path / "a b.wav", "a b", 4, None, (voice,), transcript)
    for extension, read_tiers in TIER_READERS.items():
        (path := tmp_path / f"a.{extension}").write_text(format_transcript(recording, extension))
        assert read_tiers(path) == {
            "Bo": [(1, 3, "Bo")],
            "Bo - text": [(1, 2, "Good day.")],
            "Bo - words": [(1, 1.5, "Good"), (1.5, 2, "day.")],
        }


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [
        ("Café 1.wav", "Café 1.wav"),
        ("../../etc\\passwd", "_.._etc_passwd"),
        ("a\nb:c.wav. ", "a_nb_c.wav"),
        ("NUL.wav", "_NUL.wav"),
        ("..", "_"),
        ("é" * 200 + ".gsm", "é" * 60 + ".gsm"),
    ],
)
def test_sanitize_file_name(name, expected_name):
    assert sanitize_file_name(name) == expected_name
