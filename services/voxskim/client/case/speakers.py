"""Enrolled speakers and their samples."""

from collections.abc import Iterable

from voxskim import v1
from voxskim.client.case.base import CaseClientBase, build_update_mask
from voxskim.client.files import UploadSource, upload_chunks
from voxskim.client.paging import Pager
from voxskim.errors import TooLittleSpeechError


class SpeakerMethods(CaseClientBase):
    def create_speaker(
        self,
        display_name: str,
        role: v1.Speaker.Role.ValueType = v1.Speaker.ROLE_UNSPECIFIED,
        *,
        allow_existing: bool = False,
        selection: v1.CreateSampleRequest.Selection | None = None,
    ) -> v1.Speaker:
        """With `allow_existing`, use an existing speaker of that `display_name`, in their role.

        `selection` becomes a sample. If it has too little speech, no speaker is created.
        """
        request = v1.CreateSpeakerRequest(
            parent=self.name,
            speaker=v1.Speaker(display_name=display_name, role=role),
            allow_existing=allow_existing,
            selection=selection,
        )
        return self.client.speakers.CreateSpeaker(request)

    def enroll_speaker(
        self,
        display_name: str,
        sources: Iterable[UploadSource],
        role: v1.Speaker.Role.ValueType = v1.Speaker.ROLE_UNSPECIFIED,
    ) -> v1.Speaker:
        """Create a speaker from the audio files `sources`, and wait until they have a model.

        If no model can be trained, delete the speaker again and raise `TooLittleSpeechError`.
        """
        speaker_name = self.create_speaker(display_name, role).name
        for source in sources:
            self.upload_sample(speaker_name, source)
        self.client.wait(self.name, lambda progress: progress.idle or not progress.relabelling)
        speaker = self.get_speaker(speaker_name)
        if self.discard_untrained_speaker(speaker):
            raise TooLittleSpeechError(
                f"{display_name} was not enrolled: {speaker.reason or 'there are no samples'}"
            )
        return speaker

    def discard_untrained_speaker(self, speaker: v1.Speaker) -> bool:
        """Return whether a new `speaker` ended without a model, and if so delete them.

        A speaker with confirmed labels stays, and so does any speaker under a legal hold.
        """
        if speaker.speech_seconds or speaker.state == v1.Speaker.STATE_TRAINING:
            return False
        if not (speaker.recording_count or self.settings.legal_hold):
            self.delete_speaker(speaker.name)
        return True

    def get_speaker(self, speaker_name: str) -> v1.Speaker:
        return self.client.speakers.GetSpeaker(v1.GetSpeakerRequest(name=speaker_name))

    def list_speakers(self, display_name: str = "") -> Pager[v1.ListSpeakersResponse, v1.Speaker]:
        request = v1.ListSpeakersRequest(parent=self.name, display_name=display_name)
        return Pager(self.client.speakers.ListSpeakers, request, lambda page: page.speakers)

    def update_speaker(
        self,
        speaker_name: str,
        etag: str,
        *,
        display_name: str | None = None,
        role: v1.Speaker.Role.ValueType | None = None,
        watched: bool | None = None,
    ) -> v1.Speaker:
        """Update the fields that are not None. Raise `StaleError` if `etag` is out of date."""
        speaker = v1.Speaker(
            name=speaker_name,
            etag=etag,
            display_name=display_name or "",
            role=role or v1.Speaker.ROLE_UNSPECIFIED,
            watched=bool(watched),
        )
        update_mask = build_update_mask(
            {"display_name": display_name, "role": role, "watched": watched}
        )
        request = v1.UpdateSpeakerRequest(speaker=speaker, update_mask=update_mask)
        return self.client.speakers.UpdateSpeaker(request)

    def merge_speakers(self, target_name: str, source_name: str) -> v1.Change:
        """Merge the speaker `source_name` into `target_name`."""
        request = v1.MergeSpeakersRequest(name=target_name, other=source_name)
        return self.client.speakers.MergeSpeakers(request)

    def delete_speaker(self, speaker_name: str) -> None:
        self.client.speakers.DeleteSpeaker(v1.DeleteSpeakerRequest(name=speaker_name))

    def erase_speaker(self, speaker_name: str) -> None:
        self.client.speakers.EraseSpeaker(v1.EraseSpeakerRequest(name=speaker_name))

    def compare_clip(self, speaker_name: str, clip: v1.Clip) -> v1.CompareClipResponse:
        return self.client.speakers.CompareClip(v1.CompareClipRequest(name=speaker_name, clip=clip))

    def unlock_caller(self, identity: str) -> None:
        request = v1.UnlockCallerRequest(parent=self.name, identity=identity)
        self.client.verification.UnlockCaller(request)

    def upload_sample(
        self, speaker_name: str, source: UploadSource, file_name: str = ""
    ) -> v1.Sample:
        return self.client.upload_sample(speaker_name, source, file_name)

    def upload_sample_stream(
        self, speaker_name: str, chunks: Iterable[bytes], size_bytes: int, file_name: str
    ) -> v1.Sample:
        """Upload `chunks` in one pass, without retries. They must add up to `size_bytes`."""
        header = v1.UploadSampleRequest(parent=speaker_name, file=file_name, size_bytes=size_bytes)
        return upload_chunks(self.client.speakers.UploadSample, header, chunks)

    def create_sample_from_voice(self, speaker_name: str, voice_name: str) -> v1.Sample:
        request = v1.CreateSampleRequest(parent=speaker_name, voice=voice_name)
        return self.client.speakers.CreateSample(request)

    def create_sample_from_turns(
        self,
        speaker_name: str,
        recording_name: str,
        turns: Iterable[v1.Turn],
        channel: int | None = None,
    ) -> v1.Sample:
        selection = v1.CreateSampleRequest.Selection(
            recording=recording_name, turns=turns, channel=channel
        )
        request = v1.CreateSampleRequest(parent=speaker_name, selection=selection)
        return self.client.speakers.CreateSample(request)

    def list_samples(self, speaker_name: str) -> Pager[v1.ListSamplesResponse, v1.Sample]:
        request = v1.ListSamplesRequest(parent=speaker_name)
        return Pager(self.client.speakers.ListSamples, request, lambda page: page.samples)

    def delete_sample(self, speaker_name: str, sample_id: int) -> None:
        request = v1.DeleteSampleRequest(name=f"{speaker_name}/samples/{sample_id}")
        self.client.speakers.DeleteSample(request)
