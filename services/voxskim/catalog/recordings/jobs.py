"""The callbacks of the jobs that turn a recording's original into voices."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.db.blobs import serialize_turns, serialize_voiceprint
from voxskim.catalog.db.tables import JobRow, RecordingRow, recordings, voiceprints, voices
from voxskim.catalog.jobs.callbacks import EMPTY_PLAN, JobCallbacks, JobPlan
from voxskim.catalog.jobs.kind_names import DECODE
from voxskim.catalog.jobs.model_invalidation import enqueue_recording_sample_jobs
from voxskim.catalog.jobs.stages import complete_stages
from voxskim.catalog.labels.groups import (
    assign_voice_groups,
    list_edited_group_ids,
    move_voices_to_group,
)
from voxskim.catalog.labels.scoring_jobs import complete_voice_stages
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.retention.erasure import redact_erased_voices
from voxskim.speech.serialization import deserialize_voices
from voxskim.speech.turn_ranges import sum_durations, unite_turns
from voxskim.speech.voice import SAMPLE_RATE, Turn, Voice

_EXTENSION_PATTERN = re.compile(r"\.[a-zA-Z0-9]{1,6}(-\d\d)?")  # such as .wav or .g726-32


def _prepare_decode_task(repository: CaseRepository, job: JobRow, message: v1.Job) -> JobPlan:
    recording, task = repository.get_row(recordings, job.recording_id), message.decode
    task.extension = _get_extension(recording.file or recording.external_id)
    if recording.raw_format:
        task.raw_format.ParseFromString(recording.raw_format)
    if recording.second_original_key:
        task.second_original_key = repository.build_object_key(recording.second_original_key)
        task.second_extension = _get_extension(recording.second_file)
    task.original_key = repository.build_object_key(recording.original_key)
    task.audio_key = repository.build_object_key(keys.build_audio_key(recording.id))
    task.peaks_key = repository.build_object_key(keys.build_peaks_key(recording.id))
    return EMPTY_PLAN


def _get_extension(file_name: str) -> str:
    """Return "" for anything that may be part of a name, which a job must not carry."""
    extension = PurePosixPath(file_name).suffix
    return extension if _EXTENSION_PATTERN.fullmatch(extension) else ""


def _apply_decode_result(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    complete_stages(
        repository,
        job.recording_id,
        [DECODE],
        duration=result.decoded.sample_count / SAMPLE_RATE,
        channels=result.decoded.channel_count,
        quality=result.decoded.quality.SerializeToString(),
    )


def _prepare_describe_task(repository: CaseRepository, job: JobRow, message: v1.Job) -> JobPlan:
    previous_key = repository.get_row(recordings, job.recording_id).voices_key
    if previous_key is None:
        raise ValueError(f"recording {job.recording_id} is analyzed, but has no voices_key")
    set_task_object_keys(repository, message, message.describe)
    message.describe.previous_key = repository.build_object_key(previous_key)
    return EMPTY_PLAN


def set_task_object_keys(
    repository: CaseRepository, message: v1.Job, task: v1.AnalyzeTask | v1.DescribeTask
) -> None:
    """Set the input `audio_key` and the output `voices_key` of `task`, a field of `message`."""
    voices_key = keys.build_voices_key(message.recording_id, message.lease)
    task.audio_key = repository.build_object_key(keys.build_audio_key(message.recording_id))
    task.voices_key = repository.build_object_key(voices_key)


def _apply_describe_result(repository: CaseRepository, job: JobRow, result: v1.JobResult) -> None:
    store_job_voices(repository, job, repository.get_row(recordings, job.recording_id))


def store_job_voices(repository: CaseRepository, job: JobRow, recording: RecordingRow) -> None:
    """Store the voices that an analyze job detected, or that a describe job recomputed."""
    voices_key = keys.build_voices_key(recording.id, job.lease)
    is_first_analysis = not recording.voices_key
    if recording.voices_key:
        repository.schedule_deletion(keys.get_parent_prefix(recording.voices_key))
        redact_erased_voices(repository, recording.id, voices_key)
    detected = deserialize_voices(repository.store.get(repository.build_object_key(voices_key)))
    if not recording.enrollment:
        if is_first_analysis:
            _insert_voices(repository, recording.id, detected)
        _link_voices(repository, recording, detected)

    columns: dict[str, object] = {"voices_key": voices_key}
    if is_first_analysis:
        columns |= build_speech_columns([voice.turns for voice in detected])
    complete_voice_stages(repository, recording, **columns)
    enqueue_recording_sample_jobs(repository, recording.id)


def _insert_voices(
    repository: CaseRepository, recording_id: int, detected: Sequence[Voice]
) -> None:
    first_voice_id = repository.allocate_ids(voices.name, len(detected))
    rows = [
        {
            "id": first_voice_id + position,
            "recording_id": recording_id,
            "position": position,
            "channel": voice.channel,
            "snr": voice.voiceprint.snr_db,
            "state": v1.Voice.STATE_PENDING,
            **build_turn_columns(voice.turns),
        }
        for position, voice in enumerate(detected)
    ]
    repository.insert_rows(voices, rows)


def _link_voices(
    repository: CaseRepository, recording: RecordingRow, detected: Sequence[Voice]
) -> None:
    """Store the voiceprint of each scorable voice, and assign that voice to a group.

    A voice that is pending although it has a group has corrected turns, so it is linked again.
    """
    rows = repository.list_rows(voices, voices.c.recording_id == recording.id)
    rows.sort(key=lambda row: row.position)
    voiceprints_by_voice_id = {
        row.id: voice.voiceprint
        for row, voice in zip(rows, detected, strict=True)
        if voice.voiceprint.is_scorable
    }
    corrected_rows = [row for row in rows if row.group_id and row.state == v1.Voice.STATE_PENDING]
    edited_group_ids = list_edited_group_ids(repository) if corrected_rows else set()
    relinked_rows = [row for row in corrected_rows if row.group_id not in edited_group_ids]
    group_ids = assign_voice_groups(
        repository,
        list(voiceprints_by_voice_id.values()),
        [
            None if row in relinked_rows else row.group_id
            for row in rows
            if row.id in voiceprints_by_voice_id
        ],
        is_withheld=recording.withheld,
    )
    group_ids_by_voice_id = dict(zip(voiceprints_by_voice_id, group_ids, strict=True))
    repository.update_rows_by_id(
        voices,
        {
            row.id: {
                "group_id": group_ids_by_voice_id.get(row.id),
                "snr": voice.voiceprint.snr_db if voice.turns else row.snr,
            }
            for row, voice in zip(rows, detected, strict=True)
        },
    )
    voiceprint_rows = [
        {
            "recording_id": recording.id,
            "voice_id": voice_id,
            "voiceprint": serialize_voiceprint(voiceprint),
        }
        for voice_id, voiceprint in voiceprints_by_voice_id.items()
    ]
    repository.insert_rows(voiceprints, voiceprint_rows)
    for row in relinked_rows:
        old_id, new_id = row.group_id, group_ids_by_voice_id.get(row.id)
        others = voices.c.group_id.in_([old_id, new_id]), voices.c.id != row.id
        if old_id and new_id and not repository.has_rows(voices, *others):
            move_voices_to_group(repository, [row.id], new_id, old_id)  # keeps the unknown's number


def build_turn_columns(turns: Sequence[Turn]) -> dict[str, object]:
    """Return the columns of `voices` that derive from a voice's `turns`."""
    return {
        "turns": serialize_turns(turns),
        "seconds": sum_durations(turns),
        "longest_turn": max((turn.duration for turn in turns), default=0),
    }


def build_speech_columns(turns_by_voice: Sequence[Sequence[Turn]]) -> dict[str, object]:
    """Return the columns of `recordings` that derive from its turns. Overlaps count once."""
    turns = [turn for voice_turns in turns_by_voice for turn in voice_turns]
    return {
        "speech": sum_durations(unite_turns(turns)),
        "longest_turn": max((turn.duration for turn in turns), default=0),
    }


DECODE_CALLBACKS = JobCallbacks(
    prepare_task=_prepare_decode_task, apply_result=_apply_decode_result
)
DESCRIBE_CALLBACKS = JobCallbacks(
    prepare_task=_prepare_describe_task, apply_result=_apply_describe_result
)
