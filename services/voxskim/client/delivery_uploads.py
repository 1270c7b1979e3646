"""Uploading the recordings of a delivery."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from voxskim import v1
from voxskim.audio.discovery import normalize_filename
from voxskim.client import Client
from voxskim.client.errors import ExistsError, InvalidError, WrongStateError
from voxskim.client.fields import metadata_of
from voxskim.client.files import describe
from voxskim.errors import UnreadableAudioError

if TYPE_CHECKING:
    from voxskim.client.case import CaseClient
    from voxskim.client.delivery import DeliveredRecording

_MAX_REFRESH_BYTES = 4 << 20  # hashing a larger file takes longer than a separate RPC


def build_metadata(recording: DeliveredRecording) -> v1.RecordingMetadata:
    metadata, file = metadata_of(recording.entry), recording.source.files[0]
    metadata.file = normalize_filename(file.path.name)
    if "/" in file.relative_path:
        metadata.path = normalize_filename(file.relative_path)
    if raw_format := recording.source.raw_format:
        metadata.raw_format.CopyFrom(v1.RawFormat(**vars(raw_format)))
    return metadata


def build_upload_header(case_name: str, recording: DeliveredRecording) -> v1.UploadRecordingRequest:
    file, *second_leg = recording.source.files
    return describe(case_name, file, build_metadata(recording), recording.entry.id, *second_leg)


def upload_delivered_recording(
    client: Client, case_name: str, recording: DeliveredRecording
) -> v1.UploadRecordingResponse:
    file, *second_leg = recording.source.files
    metadata = build_metadata(recording)
    return client.upload_recording(case_name, file, metadata, recording.entry.id, *second_leg)


def refresh_existing_recordings[Key](
    case: CaseClient, recordings: Mapping[Key, DeliveredRecording]
) -> dict[Key, v1.UploadRecordingResponse]:
    """Update those of `recordings` that `case` has, in bulk. The others need an upload."""
    headers = {}
    for key, recording in recordings.items():
        if recording.source.files[0].get_size_bytes() <= _MAX_REFRESH_BYTES:
            with suppress(OSError, UnreadableAudioError):  # the upload reports these
                headers[key] = build_upload_header(case.name, recording)
    responses = zip(headers, case.refresh_recordings(headers.values()), strict=True)
    return {key: response for key, response in responses if response.recording}


def try_upload[Response](upload: Callable[[], Response]) -> Response | str:
    """Return the response, or the message of an error that concerns only this file."""
    try:
        return upload()
    except (InvalidError, ExistsError, UnreadableAudioError) as error:
        return str(error)
    except WrongStateError as error:
        if error.reason != "ERASED":  # the other reasons apply to the whole case
            raise
        return str(error)
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
