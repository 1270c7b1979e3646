"""Audio in memory, paths as `str`, and results as pandas and pyannote objects."""

import io
import math
from pathlib import Path

import pytest
from tests.builders import load_sample_audio, make_silence, make_speech

import voxskim
from voxskim.client.delivery import read_delivery
from voxskim.client.manifest import read_manifest
from voxskim.evaluation.dataset import load_dataset
from voxskim.sample import SAMPLE


@pytest.fixture(scope="module")
def skimmer():
    speakers = {
        "Anna": {path.name: path.read_bytes() for path in SAMPLE.glob("speakers/core-en/*")},
        "Bruno": str(SAMPLE / "speakers/core-fr"),
    }
    with voxskim.Skimmer(speakers, engine="classic", jobs=1) as skimmer:
        yield skimmer


def test_array_gives_the_result_of_its_file_as_dataframe_and_annotation(skimmer):
    expected = skimmer.skim(SAMPLE / "calls/call1.wav").recordings[0]
    result = skimmer.skim({"call1": (load_sample_audio("calls/call1.wav"), 8000)})
    (recording,) = result.recordings
    assert [speaker.name for speaker in result.speakers] == ["Anna", "Bruno"]
    assert recording.voices == expected.voices and recording.voices

    table, annotation = result.to_dataframe(), recording.to_annotation()
    assert list(table.columns) == ["recording", "start", "end", "speaker", "kind", "llr", "channel"]
    assert table["start"].is_monotonic_increasing and table["llr"].dtype == float
    assert annotation.uri == "call1" and set(table["recording"]) == {"call1"}
    assert sorted(table[["start", "end", "speaker"]].itertuples(index=False, name=None)) == sorted(
        (turn.start, turn.end, label) for turn, _, label in annotation.itertracks(yield_label=True)
    )


def test_score_accepts_audio_in_memory_and_reports_each_failure(skimmer):
    result = skimmer.score([(make_speech("core-en"), 8000), (make_silence(1), 8000), io.BytesIO()])
    assert result.failures == (voxskim.Failure(Path("audio-3"), "the file is empty"),)
    llrs = result.to_dataframe().pivot(index="probe", columns="speaker", values="llr")
    assert llrs["Anna"]["audio-1"] == result.probes[0].llrs["Anna"] > llrs["Bruno"]["audio-1"]
    assert math.isnan(llrs["Anna"]["audio-2"])


def test_readers_take_a_str_for_a_path_or_for_a_list_of_paths():
    calls, manifest_path = str(SAMPLE / "calls"), str(SAMPLE / "calls.csv")
    matches, _ = read_manifest(manifest_path).match_paths(f"{calls}/call1.wav")
    assert list(matches) == [SAMPLE / "calls/call1.wav"]
    recordings = read_delivery(calls, manifest_paths=manifest_path).recordings
    assert len(recordings) == 5 and all(recording.entry.started_at for recording in recordings)
    parts = {"speakers": "speakers", "calls": "calls", "reference": "reference.rttm"}
    parts |= {"probes": "probes", "keys": "probes.csv"}
    dataset = load_dataset(**{name: str(SAMPLE / path) for name, path in parts.items()})
    assert dataset == load_dataset(SAMPLE)
