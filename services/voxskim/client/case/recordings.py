"""Recordings: uploads, audio, marks, notes and erasure."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

from google.protobuf.field_mask_pb2 import FieldMask

from voxskim import v1
from voxskim.client import MAX_BATCH_SIZE
from voxskim.client.case.base import CaseClientBase, build_update_mask
from voxskim.client.files import UploadSource
from voxskim.client.paging import Pager


class RecordingMethods(CaseClientBase):
    def upload_recording(
        self,
        source: UploadSource,
        metadata: v1.RecordingMetadata | None = None,
        external_id: str = "",
    ) -> v1.UploadRecordingResponse:
        return self.client.upload_recording(self.name, source, metadata, external_id)

    def refresh_recordings(
        self, headers: Iterable[v1.UploadRecordingRequest]
    ) -> list[v1.UploadRecordingResponse]:
        """Return one result for each of `headers`, which come from `files.describe`.

        A result's `recording` is empty if its content has to be uploaded.
        """
        results: list[v1.UploadRecordingResponse] = []
        for batch in batched(headers, MAX_BATCH_SIZE, strict=False):
            request = v1.RefreshRecordingsRequest(parent=self.name, recordings=batch)
            results += self.client.recordings.RefreshRecordings(request).results
        return results

    def get_recording(self, recording_name: str) -> v1.Recording:
        return self.client.recordings.GetRecording(v1.GetRecordingRequest(name=recording_name))

    def update_recording(
        self, recording_name: str, *, listened: bool | None = None, relevant: bool | None = None
    ) -> v1.Recording:
        """Set the marks that are not None."""
        request = v1.UpdateRecordingRequest(
            recording=v1.Recording(
                name=recording_name, listened=bool(listened), relevant=bool(relevant)
            ),
            update_mask=build_update_mask({"listened": listened, "relevant": relevant}),
        )
        return self.client.recordings.UpdateRecording(request)

    def correct_recording(
        self, recording_name: str, values: Mapping[str, Any], etag: str = ""
    ) -> v1.Recording:
        """Set the metadata fields that `values` names. None clears one.

        They are any of `start_time`, `caller`, `callee`, `direction` and `tags`.
        """
        request = v1.UpdateRecordingRequest(
            recording=v1.Recording(
                name=recording_name, metadata=v1.RecordingMetadata(**values), etag=etag
            ),
            update_mask=FieldMask(paths=[f"metadata.{field}" for field in values]),
        )
        return self.client.recordings.UpdateRecording(request)

    def retry_recording(self, recording_name: str) -> v1.Recording:
        return self.client.recordings.RetryRecording(v1.RetryRecordingRequest(name=recording_name))

    def release_recording(self, recording_name: str, justification: str) -> v1.Recording:
        request = v1.ReleaseRecordingRequest(name=recording_name, justification=justification)
        return self.client.recordings.ReleaseRecording(request)

    def erase_recordings(self, recording_names: Iterable[str]) -> None:
        for batch in batched(recording_names, MAX_BATCH_SIZE, strict=False):
            request = v1.BatchEraseRecordingsRequest(parent=self.name, names=batch)
            self.client.recordings.BatchEraseRecordings(request)

    def stream_audio(
        self,
        recording_name: str,
        start_seconds: float = 0,
        end_seconds: float | None = None,
        channel: int | None = None,
        *,
        raw: bool = False,
    ) -> Iterator[v1.Chunk]:
        """Stream an 8 kHz mono WAV file, or its 16-bit little-endian samples if `raw` is set.

        If `channel` is None, mix all channels.
        """
        request = v1.StreamAudioRequest(
            name=recording_name,
            start_seconds=start_seconds,
            end_seconds=end_seconds,
            channel=channel,
            raw=raw,
        )
        return self.client.recordings.StreamAudio(request)

    def read_pcm(
        self, recording_name: str, start_seconds: float, end_seconds: float, channel: int | None
    ) -> bytes:
        """Return a time range as 8 kHz 16-bit little-endian samples."""
        chunks = self.stream_audio(recording_name, start_seconds, end_seconds, channel, raw=True)
        return b"".join(chunk.content for chunk in chunks)

    def download_original(
        self, recording_name: str, second_leg: bool = False
    ) -> Iterator[v1.Chunk]:
        request = v1.DownloadOriginalRequest(name=recording_name, second_leg=second_leg)
        return self.client.recordings.DownloadOriginal(request)

    def get_waveform(self, recording_name: str, peak_count: int) -> v1.Waveform:
        request = v1.GetWaveformRequest(name=recording_name, peak_count=peak_count)
        return self.client.recordings.GetWaveform(request)

    def create_note(self, recording_name: str, text: str) -> v1.Note:
        request = v1.CreateNoteRequest(parent=recording_name, note=v1.Note(text=text))
        return self.client.recordings.CreateNote(request)

    def list_notes(self, recording_name: str) -> Pager[v1.ListNotesResponse, v1.Note]:
        request = v1.ListNotesRequest(parent=recording_name)
        return Pager(self.client.recordings.ListNotes, request, lambda page: page.notes)

    def delete_note(self, recording_name: str, note_id: int) -> None:
        request = v1.DeleteNoteRequest(name=f"{recording_name}/notes/{note_id}")
        self.client.recordings.DeleteNote(request)
