"""Samples that consist of time ranges of a recording."""

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.blobs import deserialize_turns
from voxskim.catalog.db.tables import RecordingRow, samples, voices
from voxskim.catalog.errors import FailedPreconditionError, InvalidArgumentError
from voxskim.catalog.recordings.playback import check_channel_index, get_decoded_recording
from voxskim.catalog.recordings.time_ranges import parse_time_ranges
from voxskim.catalog.speakers.enrollment import add_sample
from voxskim.formats.messages import get_optional_field
from voxskim.speech.stages.enroll import MIN_ENROLLMENT_SECONDS
from voxskim.speech.turn_ranges import Turns, compute_overlap_seconds
from voxskim.speech.voice import MIN_SCORING_SECONDS, Turn


def add_selection_sample(
    scope: AccessScope, speaker_id: int, selection: v1.CreateSampleRequest.Selection
) -> int:
    """Validate `selection`, add it to the speaker's samples, and return the sample's id."""
    recording = get_decoded_recording(scope, selection.recording)
    if recording.state == v1.Recording.STATE_HELD:
        raise FailedPreconditionError(
            f"Recording {recording.id} is held. Release it first.", "HELD"
        )
    check_channel_index(recording, selection.channel)
    ranges = parse_time_ranges(recording, selection.turns, "selection.turns")
    channel = get_optional_field(selection, "channel")
    if recording.voices_key and not recording.enrollment:  # otherwise only the job finds its speech
        _check_speech_duration(scope, speaker_id, recording, ranges, channel)
    task = v1.DescribeTask(
        turns=[v1.Turn(start_seconds=turn.start, end_seconds=turn.end) for turn in ranges],
        channel=channel,
    )
    return add_sample(
        scope.repository, speaker_id, recording.id, selection=task.SerializeToString()
    )


def _check_speech_duration(
    scope: AccessScope, speaker_id: int, recording: RecordingRow, ranges: Turns, channel: int | None
) -> None:
    """A speaker's first sample has to be enough for a model."""
    rows = scope.list_rows(voices, voices.c.recording_id == recording.id)
    # A channel without a voice may be a copy of another one.
    rows = [row for row in rows if row.channel == channel] or rows
    speech = (Turn(start, end) for row in rows for start, end in deserialize_turns(row.turns))
    speech_seconds = compute_overlap_seconds(ranges, speech)
    is_first = not scope.has_rows(samples, samples.c.speaker_id == speaker_id)
    min_seconds = MIN_ENROLLMENT_SECONDS if is_first else MIN_SCORING_SECONDS
    if speech_seconds < min_seconds:
        raise InvalidArgumentError(
            f"The selection has {int(speech_seconds * 10) / 10:.1f} s of speech, and"
            f" {'enrollment' if is_first else 'a sample'} needs {min_seconds:g} s.",
            "TOO_LITTLE_SPEECH",
        )
