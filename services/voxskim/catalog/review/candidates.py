"""Scoring a recording's voices against every speaker, to show scores that are not stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clips import build_scoring_engine_ref, request_voice_scores
from voxskim.catalog.db.label_encoding import Label, SpeakerLabel
from voxskim.catalog.db.tables import RecordingRow, VoiceRow, speakers
from voxskim.catalog.jobs.kind_names import DESCRIBE
from voxskim.catalog.jobs.stages import is_stage_done
from voxskim.catalog.labels.model_overlap import list_in_model_pairs
from voxskim.catalog.labels.parties import get_parties_by_label
from voxskim.catalog.resources import CatalogResources
from voxskim.speech.serialization import deserialize_voices

_MAX_CANDIDATE_COUNT = 5  # per voice, not counting its labelled speaker


@dataclass(frozen=True)
class CandidateScoring:
    """The inputs of a worker call, which runs after the transaction that read them has ended."""

    engine_ref: v1.EngineRef
    voices_key: str
    voices_by_name: dict[str, VoiceRow]
    model_keys: dict[SpeakerLabel, str]
    parties: dict[Label | None, v1.Party]
    in_model_speaker_ids: set[int]

    def rank_speakers(
        self, resources: CatalogResources
    ) -> Iterator[v1.ListCandidatesResponse.Ranking]:
        stored_voices = deserialize_voices(resources.store.get(self.voices_key))
        llr_matrix = request_voice_scores(
            resources.workers,
            self.engine_ref,
            [stored_voices[voice.position] for voice in self.voices_by_name.values()],
            list(self.model_keys.values()),
        )
        for (name, voice), llrs in zip(self.voices_by_name.items(), llr_matrix, strict=True):
            scores = list(zip(self.model_keys, llrs, strict=False))  # `llrs` may be empty
            scores.sort(key=lambda score: score[1], reverse=True)
            candidates = [
                v1.Candidate(
                    party=self.parties[label],
                    llr=llr,
                    in_model=label.speaker_id in self.in_model_speaker_ids,
                )
                for rank, (label, llr) in enumerate(scores)
                if rank < _MAX_CANDIDATE_COUNT or label == voice.label
            ]
            yield v1.ListCandidatesResponse.Ranking(voice=name, candidates=candidates)


def prepare_candidate_scoring(
    scope: AccessScope, recording: RecordingRow, voice_rows: Sequence[VoiceRow]
) -> CandidateScoring | None:
    """Return None if none of `voice_rows` has a voiceprint, or no visible speaker has a model."""
    repository = scope.repository
    voices_by_name = {
        scope.resource_names.format_name("voices", voice.id): voice
        for voice in voice_rows
        if voice.group_id
    }
    model_keys = {
        SpeakerLabel(speaker.id): repository.build_object_key(speaker.model_key)
        for speaker in scope.list_rows(speakers)
        if speaker.model_key
    }
    if not (
        voices_by_name
        and model_keys
        and recording.voices_key
        and is_stage_done(repository, recording.id, DESCRIBE)
    ):
        return None
    return CandidateScoring(
        build_scoring_engine_ref(repository),
        repository.build_object_key(recording.voices_key),
        voices_by_name,
        model_keys,
        get_parties_by_label(scope, model_keys),
        {speaker_id for _, speaker_id in list_in_model_pairs(repository, [recording.id])},
    )
