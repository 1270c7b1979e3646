import shutil

import pytest
from tests import builders
from tests.builders import ENROLLED_SPEAKERS

from voxskim.errors import UsageError
from voxskim.evaluation.dataset import check_no_duplicate_recordings, load_dataset
from voxskim.evaluation.ground_truth import (
    SpeakerNameResolver,
    read_probe_key,
    read_reference_turns,
    read_rttm,
)
from voxskim.speech.voice import Turn

RTTM_LINE = "SPEAKER a_b 1 1.5 2 <NA> <NA> Zoë <NA> <NA>"


def test_load_dataset_reads_sample_layout(sample):
    dataset = load_dataset(sample)
    assert list(dataset.list_files_by_speaker()) == ENROLLED_SPEAKERS
    assert dataset.calls[sample / "calls/call1.wav"] == builders.read_reference_turns("call1")
    assert dataset.probes["probes"][sample / "probes/core-ru.wav"] == "core-ru"
    assert not dataset.warnings


def test_load_dataset_finds_several_probe_sets(sample, tmp_path):
    for name in ["1.5 s", "_loud"]:
        shutil.copytree(sample / "probes", tmp_path / "probes" / name)
        shutil.copy(sample / "probes.csv", tmp_path / f"probes/{name}.csv")
    assert list(load_dataset(tmp_path, speakers=sample / "speakers").probes) == ["1.5 s", "_loud"]
    (tmp_path / "probes/_loud.csv").unlink()
    with pytest.raises(UsageError, match=r"_loud\.csv cannot be read"):
        load_dataset(tmp_path, speakers=sample / "speakers")


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff{RTTM_LINE}\r\n\r\n".encode(),
        RTTM_LINE.replace(" ", "\t").encode("utf-16"),
        f";; a comment\n{RTTM_LINE}\nSPKR-INFO a_b 1 <NA> <NA> <NA> unknown Zoë <NA>".encode(),
        RTTM_LINE.replace("1.5", "1,5").removesuffix(" <NA>").encode("cp1252"),
    ],
)
def test_read_rttm_accepts_encoding_and_separator_variants(tmp_path, content):
    (tmp_path / "a.rttm").write_bytes(content)
    assert read_rttm(tmp_path / "a.rttm") == [("a_b", Turn(1.5, 3.5), "Zoë")]


@pytest.mark.parametrize(
    "change", [("Zoë", "Zoë Lee"), ("a_b", "a b"), ("1.5", "nan"), (" 2 ", " -2 "), ("Zoë", "<NA>")]
)
def test_invalid_rttm_line_is_reported_by_number(tmp_path, change):
    (tmp_path / "a.rttm").write_text(f"{RTTM_LINE}\n{RTTM_LINE.replace(*change)}\n")
    with pytest.raises(UsageError, match="line 2"):
        read_rttm(tmp_path / "a.rttm")


def test_reference_is_matched_to_calls_and_speakers(tmp_path):
    lines = [RTTM_LINE, RTTM_LINE, RTTM_LINE.replace("1.5", "3"), RTTM_LINE.replace("a_b", "gone")]
    (tmp_path / "a.rttm").write_text("\n".join(lines).replace("Zoë", "zoë_lee"))
    calls = [tmp_path / "a b.wav", tmp_path / "bare.wav"]
    turns, warnings = read_reference_turns(
        tmp_path / "a.rttm", calls, SpeakerNameResolver(["Zoë Lee"])
    )
    assert turns == {calls[0]: {"Zoë Lee": [Turn(1.5, 5)]}}
    assert ["bare.wav" in warnings[0], "gone" in warnings[1]] == [True, True]


def test_probe_key_accepts_spreadsheet_export(tmp_path):
    (tmp_path / "key.csv").write_text("Trial key\nFile;Speaker\nA.wav;3\n7;Stranger \n")
    probes = [tmp_path / "a.wav", tmp_path / "007.wav", tmp_path / "c.wav"]
    key, warnings = read_probe_key(tmp_path / "key.csv", probes, SpeakerNameResolver(["03"]))
    assert key == {probes[0]: "03", probes[1]: "Stranger"}
    assert "c.wav" in warnings[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("core-en,", "row 2: it needs both"),
        ("core-en,core-en\ncore-en,core-fr", "row 3: it disagrees with row 2"),
        ("other,core-en", "none of the probes"),
        ("core-en,somebody", "none of the speakers"),
    ],
)
def test_invalid_probe_key_is_rejected(sample, tmp_path, rows, message):
    (tmp_path / "key.csv").write_text(f"probe,speaker\n{rows}\n")
    with pytest.raises(UsageError, match=message):
        load_dataset(sample, keys=[tmp_path / "key.csv"])


def test_duplicate_of_enrollment_recording_is_rejected(sample, tmp_path):
    enrollment_files = load_dataset(sample).list_enrollment_files()
    shutil.copy(enrollment_files[0], tmp_path / "probe.mp3")
    with pytest.raises(UsageError, match="is the same recording as"):
        check_no_duplicate_recordings([enrollment_files, [tmp_path / "probe.mp3"]])


def test_people_table_gives_sexes(sample, tmp_path):
    for name in ("speakers", "probes", "probes.csv"):
        (tmp_path / name).symlink_to(sample / name)
    (tmp_path / "people.csv").write_text("Name,Gender\nCORE-EN,F\ncore-it,\n")
    assert load_dataset(tmp_path).sexes == {"core-en": "f"}
    (tmp_path / "people.csv").write_text("speaker,age\ncore-en,40\n")
    with pytest.raises(UsageError, match="speaker and sex"):
        load_dataset(tmp_path)
