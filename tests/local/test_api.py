import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tests.builders import (
    ENROLLED_SPEAKERS,
    SPEAKERS_BY_CALL,
    make_conversation,
    make_silence,
    make_speech,
    make_tone,
    read_reference_turns,
    write_audio,
)

import voxskim
from voxskim.infra.process_pool import WorkerPool
from voxskim.local import api, outputs, tasks
from voxskim.speech.arrays import pack_arrays

UNKNOWNS = {"core-ru": "unknown-1", "menardi-it": "unknown-2"}


@pytest.fixture
def in_process(monkeypatch):
    """Run tasks in a thread, which avoids worker start-up and allows monkeypatching."""
    with ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(WorkerPool, "submit", executor.submit)
        monkeypatch.setattr(api, "WorkerPool", lambda jobs: WorkerPool(1))
        yield


def get_labels_by_file(result):
    return {r.path.name: [voice.label for voice in r.voices] for r in result.recordings}


def test_classic_engine_names_speakers_in_two_person_calls(sample, in_process):
    result = voxskim.skim(sample / "calls", sample / "speakers", engine="classic")
    labels = get_labels_by_file(result)
    assert labels["call1.wav"] == SPEAKERS_BY_CALL["call1.wav"]
    for call in ("call2.mp3", "call3.gsm", "call4.mp3"):
        assert set(SPEAKERS_BY_CALL[call]) & set(ENROLLED_SPEAKERS) <= set(labels[call])


def test_sample_labels_match_reference(sample):
    progress_events = []
    result = voxskim.skim(
        sample / "calls", sample / "speakers", jobs=1, progress=progress_events.append
    )
    assert (result.engine, result.failures, result.warnings) == ("neural", (), ())
    assert [speaker.name for speaker in result.speakers] == ENROLLED_SPEAKERS
    assert get_labels_by_file(result) == {
        call: [UNKNOWNS.get(name, name) for name in names]
        for call, names in SPEAKERS_BY_CALL.items()
    }
    for recording in result.recordings:
        for voice, turns in zip(
            recording.voices, read_reference_turns(recording.id).values(), strict=True
        ):
            assert voice.seconds == pytest.approx(sum(turn.duration for turn in turns), rel=0.25)
    assert [(event.stage, event.done, event.total) for event in progress_events] == [
        *(("enrolling", done, 6) for done in range(7)),
        *(("skimming", done, 5) for done in range(6)),
    ]


def test_unknown_numbers_are_stable_without_enrolled_speakers(sample, in_process):
    result = voxskim.skim([sample / "calls/call3.gsm", sample / "calls/call1.wav"])
    assert get_labels_by_file(result) == {
        "call3.gsm": ["unknown-1", "unknown-2"],
        "call1.wav": ["unknown-2", "unknown-3"],
    }


def test_skimmer_enrolls_once_and_keeps_unknowns_between_calls(sample, tmp_path, monkeypatch):
    (tmp_path / "empty.wav").touch()
    progress_events = []
    with voxskim.Skimmer(sample / "speakers", jobs=1, progress=progress_events.append) as skimmer:
        first = skimmer.skim([sample / "calls/call4.mp3", sample / "calls/call2.mp3", tmp_path])
        monkeypatch.chdir(sample / "calls")
        second = skimmer.skim("call3.gsm")
        [probe] = skimmer.score(sample / "probes/core-fr.wav").probes
    assert get_labels_by_file(first)["call2.mp3"] == ["core-it", "unknown-2"]
    assert get_labels_by_file(second) == {"call3.gsm": ["unknown-2", "core-en"]}
    assert (len(first.failures), len(second.failures)) == (1, 0)
    assert max(probe.llrs, key=probe.llrs.get) == "core-fr"
    assert progress_events.count(voxskim.Progress("enrolling", 6, 6)) == 1


def test_empty_speakers_directory_warns_in_skim_and_raises_in_score(sample, tmp_path, in_process):
    clip = sample / "probes/core-fr.wav"
    assert "holds no speakers" in voxskim.skim(clip, tmp_path, engine="classic").warnings[0]
    with pytest.raises(voxskim.UsageError, match="no speakers"):
        voxskim.score(clip, tmp_path, engine="classic")


def test_results_do_not_depend_on_the_number_of_jobs(sample):
    one, three = (
        voxskim.skim(sample / "calls", sample / "speakers", engine="classic", jobs=jobs)
        for jobs in (1, 3)
    )
    assert all(recording.voices for recording in one.recordings)
    assert one == three


def test_bad_file_does_not_affect_other_files(sample, tmp_path, in_process, monkeypatch):
    call = (sample / "calls/call1.wav").read_bytes()
    (tmp_path / "cut.wav").write_bytes(call[:100_000])
    (tmp_path / "empty.wav").touch()
    (tmp_path / "odd.wav").write_bytes(call)
    write_audio(tmp_path / "ringing.wav", make_tone(4, 440, 480))
    decode_source = tasks.decode_source

    def decode_or_raise(source):
        return 1 / 0 if source.files[0].path.name == "odd.wav" else decode_source(source)

    monkeypatch.setattr(tasks, "decode_source", decode_or_raise)

    result = voxskim.skim(tmp_path)
    assert get_labels_by_file(result) == {"cut.wav": ["unknown-1", "unknown-2"], "ringing.wav": []}
    assert [(failure.path.name, failure.reason) for failure in result.failures] == [
        ("empty.wav", "the file is empty"),
        ("odd.wav", "unexpected ZeroDivisionError: division by zero"),
    ]
    assert result.warnings == (f"{tmp_path}/cut.wav is damaged: 19.0 s of 31.5 s is missing",)
    assert "no-speech" in outputs.format_skim_csv(result).splitlines()[-1]
    assert len(json.loads(outputs.format_skim_json(result))["failures"]) == 2


def test_enrollment_reports_failures_and_excluded_voices(sample, tmp_path, in_process):
    write_audio(tmp_path / "brief/a.wav", make_speech("core-it", 2))
    write_audio(tmp_path / "mute/a.wav", make_silence(5))
    (tmp_path / "none").mkdir()
    shutil.copytree(sample / "speakers/core-en", tmp_path / "mixed")
    write_audio(tmp_path / "mixed/both.wav", make_conversation("core-it", "core-en"))

    result = voxskim.score([sample / f"probes/core-{x}.wav" for x in ("en", "it")], tmp_path)
    brief, mute, none = (failure.reason for failure in result.failures)
    assert "enrollment needs 3 s" in brief
    assert mute.startswith("mute is not enrolled: there is 0.0 s of speech")
    assert none == "none is not enrolled: it has no usable audio"
    assert "both.wav has a second voice" in result.warnings[0]
    assert [probe.id for probe in result.probes if probe.llrs["mixed"] > 0] == ["core-en"]


def test_probes_score_highest_against_their_speaker(sample, tmp_path, classic, in_process):
    short = write_audio(
        tmp_path / "short.wav", np.hstack([make_silence(1), make_speech("core-en", 0.4)])
    )
    (tmp_path / "fitted.npz").write_bytes(pack_arrays(classic.fitted_parameters))
    result = voxskim.score(
        [sample / "probes", short],
        sample / "speakers",
        engine="classic",
        fitted=tmp_path / "fitted.npz",
    )
    *probes, last = result.probes
    assert [
        max(p.llrs, key=p.llrs.get) for p in probes if p.id in ENROLLED_SPEAKERS
    ] == ENROLLED_SPEAKERS
    assert last.llrs is None
    assert outputs.format_score_csv(result).endswith(
        "".join(f"short,{name},\n" for name in ENROLLED_SPEAKERS)
    )


def test_each_voice_of_a_probe_is_scored(sample, in_process):
    result = voxskim.score(sample / "calls/call1.wav", sample / "speakers")
    [probe] = result.probes
    closest = {max(voice.llrs, key=voice.llrs.get) for voice in probe.voices}
    assert closest == set(SPEAKERS_BY_CALL["call1.wav"])
    assert all(probe.llrs[name] > 2.5 for name in closest)
    assert "call1.wav has 2 voices" in result.warnings[0]


@pytest.mark.parametrize("names", [["unknown-1"], ["A B", "A_B"]])
def test_reserved_or_colliding_speaker_names_raise(sample, tmp_path, names):
    for name in names:
        (tmp_path / name).mkdir()
    with pytest.raises(voxskim.UsageError, match="Rename"):
        voxskim.skim(sample / "calls", tmp_path, engine="classic")


@pytest.mark.parametrize("option", ["engine", "method", "fitted"])
def test_invalid_option_raises_usage_error(sample, option):
    with pytest.raises(voxskim.UsageError, match="nonsense"):
        voxskim.skim(sample / "calls", **{option: "nonsense"})
