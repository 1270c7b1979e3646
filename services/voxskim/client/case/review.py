"""Voices, decisions on their labels, corrections of their turns, and the change history."""

from collections.abc import Iterable

from voxskim import v1
from voxskim.client.case.base import CaseClientBase
from voxskim.client.paging import Pager


class ReviewMethods(CaseClientBase):
    def get_voice(self, voice_name: str) -> v1.Voice:
        return self.client.review.GetVoice(v1.GetVoiceRequest(name=voice_name))

    def get_voices(self, voice_ids: Iterable[int]) -> list[v1.Voice]:
        """Return one voice for each distinct id of `voice_ids`, in order."""
        names = (self.build_resource_name("voices", voice_id) for voice_id in voice_ids)
        return [self.get_voice(name) for name in dict.fromkeys(names)]

    def get_provenance(self, voice_name: str) -> v1.Provenance:
        return self.client.review.GetProvenance(v1.GetProvenanceRequest(name=voice_name))

    def get_candidates(self, recording_name: str) -> dict[str, list[v1.Candidate]]:
        """Return the most likely speakers of each voice of a recording, by voice name."""
        request = v1.ListCandidatesRequest(parent=recording_name)
        rankings = self.client.review.ListCandidates(request).rankings
        return {ranking.voice: list(ranking.candidates) for ranking in rankings}

    def list_review_queue(
        self, speaker_name: str = "", *, strongest_first: bool = False, possible: bool = False
    ) -> Pager[v1.ListReviewQueueResponse, v1.ListReviewQueueResponse.Item]:
        """List the proposed labels, or with `possible` the possible matches."""
        request = v1.ListReviewQueueRequest(
            parent=self.name,
            speaker=speaker_name,
            strongest_first=strongest_first,
            possible=possible,
        )
        return Pager(self.client.review.ListReviewQueue, request, lambda page: page.items)

    def review_labels(self, reviews: Iterable[v1.Review]) -> v1.ReviewLabelsResponse:
        """Apply up to `MAX_BATCH_SIZE` reviews as one change."""
        request = v1.ReviewLabelsRequest(parent=self.name, reviews=reviews)
        return self.client.review.ReviewLabels(request)

    def assign_turns(
        self,
        recording_name: str,
        ranges: Iterable[v1.Turn],
        voice_name: str = "",
        *,
        source_voice_name: str = "",
        channel: int | None = None,
        etag: str = "",
    ) -> v1.Change:
        """Give `ranges` to `voice_name`, or to a new voice, which is the change's first entry.

        Every other voice loses them, or only those on `channel`. With `source_voice_name`, only
        that voice's turns within `ranges` move. `etag` is the recording's.
        """
        assign = v1.CorrectTurnsRequest.Assign(
            ranges=ranges, voice=voice_name, source_voice=source_voice_name, channel=channel
        )
        request = v1.CorrectTurnsRequest(name=recording_name, etag=etag, assign=assign)
        return self.client.review.CorrectTurns(request)

    def remove_turns(
        self,
        recording_name: str,
        ranges: Iterable[v1.Turn],
        *,
        source_voice_name: str = "",
        channel: int | None = None,
        etag: str = "",
    ) -> v1.Change:
        """Mark `ranges` as no speech: in every voice, or in `source_voice_name` or `channel`."""
        remove = v1.CorrectTurnsRequest.Remove(
            ranges=ranges, source_voice=source_voice_name, channel=channel
        )
        request = v1.CorrectTurnsRequest(name=recording_name, etag=etag, remove=remove)
        return self.client.review.CorrectTurns(request)

    def merge_voices(
        self, recording_name: str, target_name: str, source_name: str, *, etag: str = ""
    ) -> v1.Change:
        """Merge the voice `source_name` into `target_name`."""
        merge = v1.CorrectTurnsRequest.Merge(voice=target_name, other=source_name)
        request = v1.CorrectTurnsRequest(name=recording_name, etag=etag, merge=merge)
        return self.client.review.CorrectTurns(request)

    def split_voice(self, recording_name: str, voice_name: str, *, etag: str = "") -> v1.Change:
        """Start a job that divides the turns of `voice_name` between two people."""
        split = v1.CorrectTurnsRequest.Split(voice=voice_name)
        request = v1.CorrectTurnsRequest(name=recording_name, etag=etag, split=split)
        return self.client.review.CorrectTurns(request)

    def reanalyze_recording(
        self, recording_name: str, speaker_count: int, *, etag: str = ""
    ) -> v1.Change:
        """Start a job that divides the recording's speech among `speaker_count` people."""
        reanalyze = v1.CorrectTurnsRequest.Reanalyze(speaker_count=speaker_count)
        request = v1.CorrectTurnsRequest(name=recording_name, etag=etag, reanalyze=reanalyze)
        return self.client.review.CorrectTurns(request)

    def list_changes(self) -> Pager[v1.ListChangesResponse, v1.Change]:
        request = v1.ListChangesRequest(parent=self.name)
        return Pager(self.client.review.ListChanges, request, lambda page: page.changes)

    def undo_change(self, change_name: str) -> v1.Change:
        return self.client.review.UndoChange(v1.UndoChangeRequest(name=change_name))
