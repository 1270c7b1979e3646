"""Extracts each person's speech from each recording, as one audio file per session."""

from collections import defaultdict
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from voxskim.audio.decode import decode_audio
from voxskim.audio.serialization import encode_wav
from voxskim.evaluation.dataset import Dataset
from voxskim.evaluation.ground_truth import TurnsBySpeaker
from voxskim.local.batch import Batch
from voxskim.speech.arrays import Mask
from voxskim.speech.stages.enroll import select_enrollment_voices
from voxskim.speech.voice import SAMPLE_RATE, Seconds, Turn

MIN_SESSION_SECONDS: Seconds = 4.0
_MAX_SESSION_SECONDS: Seconds = 120.0


def find_speaker_turns(dataset: Dataset, batch: Batch) -> dict[Path, TurnsBySpeaker]:
    """Return the calls' reference turns, and the turns that enrollment selects for each speaker."""
    enrollment = dataset.list_files_by_speaker()
    paths = [path for files in enrollment.values() for path in files]
    analyses = batch.score_files("enrolling", paths, single_speaker=False)
    turns = dict(dataset.calls)
    for person, person_paths in enrollment.items():
        voices_by_path = {path: analyses[path].voices for path in person_paths if path in analyses}
        selection = select_enrollment_voices(list(voices_by_path.values()), batch.engine)
        for (path, voices), selection_mask in zip(voices_by_path.items(), selection, strict=True):
            turns[path] = defaultdict(list)  # the key "" holds the turns of everyone else
            for voice, is_selected in zip(voices, selection_mask, strict=True):
                turns[path][person if is_selected else ""] += voice.turns
    return turns


def write_session_files(
    turns: dict[Path, TurnsBySpeaker], output_directory: Path, pool: Executor, batch: Batch
) -> dict[str, list[Path]]:
    """Write a file for each person in each recording, and return the files by person."""
    futures = {
        path: pool.submit(
            _write_recording_sessions, path, recording_turns, output_directory / str(index)
        )
        for index, (path, recording_turns) in enumerate(turns.items())
    }
    sessions = defaultdict(list)
    for path, future in futures.items():
        for person, file in (batch.collect_result(future, path) or {}).items():
            sessions[person].append(file)
    return dict(sorted(sessions.items()))


def _write_recording_sessions(
    path: Path, turns: TurnsBySpeaker, output_stem: Path
) -> dict[str, Path]:
    """Write each person's non-overlapping speech, from the channel where it is loudest."""
    samples = decode_audio(path, path.name).samples
    speaker_counts = np.zeros(samples.shape[1], np.int8)
    for person_turns in turns.values():
        speaker_counts += _build_sample_mask(person_turns, len(speaker_counts))
    files = {}
    for index, (person, person_turns) in enumerate(turns.items()):
        exclusive_mask = _build_sample_mask(person_turns, samples.shape[1]) & (speaker_counts == 1)
        speech = samples[:, exclusive_mask][:, : round(_MAX_SESSION_SECONDS * SAMPLE_RATE)]
        if person and speech.shape[1] >= MIN_SESSION_SECONDS * SAMPLE_RATE:
            files[person] = output_stem.with_suffix(f".{index}.wav")
            files[person].write_bytes(encode_wav(speech[[np.argmax(speech.std(axis=1))]]))
    return files


def _build_sample_mask(turns: list[Turn], sample_count: int) -> Mask:
    mask = np.zeros(sample_count, bool)
    for turn in turns:
        mask[round(turn.start * SAMPLE_RATE) : round(turn.end * SAMPLE_RATE)] = True
    return mask
