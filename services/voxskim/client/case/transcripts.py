"""Transcripts: requests, progress, reading, export and corrections."""

from collections.abc import Sequence

from voxskim import v1
from voxskim.client.case.base import CaseClientBase
from voxskim.errors import UsageError, VoxskimError
from voxskim.formats.messages import parse_resource_id
from voxskim.formats.transcripts import TranscriptFormat, format_transcript


class TranscriptMethods(CaseClientBase):
    def transcribe_recordings(
        self, recording_names: Sequence[str], language: str = "", *, redo: bool = False
    ) -> v1.TranscribeResponse:
        """Queue recordings. An empty `language` is detected for each voice."""
        options = v1.TranscriptionOptions(language=language, redo=redo)
        return self.client.transcripts.TranscribeRecordings(
            v1.TranscribeRecordingsRequest(parent=self.name, names=recording_names, options=options)
        )

    def transcribe_results(
        self, query: v1.Query, language: str = "", *, redo: bool = False
    ) -> v1.TranscribeResponse:
        """Like `transcribe_recordings`, for every recording that matches `query`."""
        options = v1.TranscriptionOptions(language=language, redo=redo)
        return self.client.search.TranscribeResults(
            v1.TranscribeResultsRequest(parent=self.name, query=query, options=options)
        )

    def get_transcription_progress(self) -> v1.TranscriptionProgress:
        request = v1.GetTranscriptionProgressRequest(parent=self.name)
        return self.client.transcripts.GetTranscriptionProgress(request)

    def get_transcript(self, recording_name: str, highlight: str = "") -> v1.Transcript:
        """Return a transcript in any state. The hits of the search `highlight` are marked."""
        request = v1.GetTranscriptRequest(name=recording_name, highlight=highlight)
        return self.client.transcripts.GetTranscript(request)

    def require_transcript(self, recording_name: str, highlight: str = "") -> v1.Transcript:
        """Like `get_transcript`, but raise `VoxskimError` unless a transcription has finished."""
        transcript = self.get_transcript(recording_name, highlight)
        if transcript.etag:
            return transcript
        recording_id = parse_resource_id(recording_name)
        command = f"'voxskim transcript request {self.id} --recording {recording_id}'"
        cause = {
            transcript.STATE_PENDING: f"It is queued. To wait for it, run {command}.",
            transcript.STATE_FAILED: f"It failed: {transcript.reason} To retry, run {command}.",
        }.get(transcript.state, f"Request one with {command}.")
        raise VoxskimError(f"Recording {recording_id} has no transcript. {cause}")

    def export_transcript(
        self,
        recording_name: str,
        file_format: TranscriptFormat,
        *,
        include_privileged: bool = False,
    ) -> str:
        transcript = self.require_transcript(recording_name)
        if transcript.privileged and not include_privileged:
            raise UsageError(
                f"Recording {parse_resource_id(recording_name)} is privileged."
                " To export its transcript, add --include-privileged."
            )
        return format_transcript(transcript, file_format)

    def correct_words(
        self, recording_name: str, voice_name: str, indices: range, text: str, etag: str
    ) -> v1.Transcript:
        """Replace the voice's words at `indices`, as of the transcript with `etag`, by `text`."""
        request = v1.CorrectWordsRequest(
            name=recording_name,
            voice=voice_name,
            first_index=indices.start,
            word_count=len(indices),
            text=text,
            etag=etag,
        )
        return self.client.transcripts.CorrectWords(request)
