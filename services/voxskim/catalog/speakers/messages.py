"""API messages for a speaker's samples."""

from collections.abc import Sequence

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.tables import RecordingRow, SampleRow, recordings, samples


def get_sample_message(scope: AccessScope, sample_id: int) -> v1.Sample:
    [message] = build_sample_messages(scope, [scope.get_row(samples, sample_id)])
    return message


def build_sample_messages(scope: AccessScope, rows: Sequence[SampleRow]) -> list[v1.Sample]:
    recordings_by_id = scope.index_rows_by_id(recordings, {row.recording_id for row in rows})
    return [_build_sample_message(scope, row, recordings_by_id[row.recording_id]) for row in rows]


def _build_sample_message(
    scope: AccessScope, sample: SampleRow, recording: RecordingRow
) -> v1.Sample:
    format_name = scope.resource_names.format_name
    recording_name = format_name("recordings", recording.id)
    voice_name = format_name("voices", sample.voice_id) if sample.voice_id else ""
    is_silent = recording.enrollment and recording.voices_key and not recording.speech
    if sample.withheld:
        reason = "Its recording is privileged."
    elif is_silent and sample.trained and not sample.warnings:  # a model has it as a warning
        reason = "It has no speech."
    else:
        reason = "" if sample.seconds else sample.reason or recording.reason
    return v1.Sample(
        name=f"{format_name('speakers', sample.speaker_id)}/samples/{sample.id}",
        recording=recording_name,
        file=recording.file,
        voice=voice_name,
        uploaded=not (sample.voice_id or sample.selection),
        pending=not (sample.trained or reason),
        reason=reason,
        speech_seconds=sample.seconds,
        excerpts=[
            v1.Excerpt(
                recording=recording_name,
                voice=voice_name,
                turn=v1.Turn(start_seconds=start_seconds, end_seconds=end_seconds),
                channel=channel,
            )
            for start_seconds, end_seconds, channel in sample.excerpts
        ],
        warnings=sample.warnings,
    )
