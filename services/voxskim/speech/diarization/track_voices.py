"""Splitting the speech of one track into voices, each with a voiceprint."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxskim.speech.arrays import Ints, Mask
from voxskim.speech.components import pool_cells
from voxskim.speech.diarization.channels import SpeechTrack
from voxskim.speech.diarization.cluster_merge import Clustering, merge_clusters
from voxskim.speech.diarization.grouping import GroupedEncoding, encode_segments
from voxskim.speech.diarization.merge import join_turns
from voxskim.speech.diarization.overlap import assign_overlaps, detect_overlap
from voxskim.speech.diarization.segments import split_into_segments
from voxskim.speech.dsp.runs import find_runs
from voxskim.speech.dsp.spectrum import FRAME_RATE
from voxskim.speech.engine import Engine
from voxskim.speech.scoring.voiceprint import build_voiceprint, compute_voiceprint
from voxskim.speech.voice import Seconds, Turn, Voice, Voiceprint

MAX_EMBEDDING_SECONDS = 45  # per voice and track; more speech changes a voiceprint little
_MIN_POOLING_PURITY = 0.75


@dataclass(frozen=True, eq=False)
class TrackDiarization:
    """Computes the voices of `track`, and runs the segment encoder on it only once."""

    track: SpeechTrack
    offset_seconds: Seconds  # the start of `track` in the recording
    engine: Engine
    expects_several_voices: bool = True  # Otherwise, grouping would mostly divide one voice.

    def compute_voices(self, prior_log_odds: float = 0, min_count: int = 1) -> list[Voice]:
        """Return the voices. `prior_log_odds` is the prior that two clusters have one speaker.

        Merging stops at `min_count` clusters.
        """
        diarizer, backend = self.engine.diarizer, self.engine.merge_backend
        embeddings, segments = self.encoding.embeddings, self.encoding.segments
        labels = diarizer.cluster_segments(embeddings, segments)
        if labels.any():
            clustering = self.embed_clusters(labels)
            merged = merge_clusters(clustering, diarizer, backend, prior_log_odds, min_count)
            labels = diarizer.reassign_segments(embeddings, segments, merged.labels)
        voices = [self._build_voice(labels == label) for label in np.unique(labels)]
        if len(voices) == 1:
            return voices
        overlaps = convert_mask_to_turns(detect_overlap(self.track), self.offset_seconds)
        return assign_overlaps(voices, overlaps)

    def embed_clusters(self, labels: Ints) -> Clustering:
        """Give each cluster of segments the kind of voiceprint that the merger was fitted on."""
        embed = self._pool_segments if self.engine.coarse_diarizer else self._embed_frames
        voiceprints = [embed(labels == label) for label in range(labels.max() + 1)]
        encoding = self.encoding
        return Clustering(
            encoding.segments, encoding.embeddings, encoding.coarse_points, labels, voiceprints
        )

    @cached_property
    def encoding(self) -> GroupedEncoding:
        return encode_segments(
            self.track.spectra[self.track.speech_mask],
            split_into_segments(self.track.speech_mask, self.track.segmentation),
            self.engine.components.segment_encoder,
            self.engine.coarse_diarizer,
            uses_groups=self.expects_several_voices,
        )

    def _expand_to_frames(self, segment_mask: Mask) -> Mask:
        frame_mask = self.track.speech_mask.copy()
        frame_mask[self.track.speech_mask] = np.repeat(
            segment_mask, self.encoding.speech_frame_counts
        )
        return frame_mask

    def _pool_segments(self, segment_mask: Mask) -> Voiceprint:
        """Return a voiceprint from the encoder's pass. The engine must share its encoder."""
        encoder = self.engine.components.segment_encoder
        embedding = pool_cells(encoder, self.encoding.statistics[segment_mask])
        return build_voiceprint(self.track.spectra[self._expand_to_frames(segment_mask)], embedding)

    def _embed_frames(self, segment_mask: Mask) -> Voiceprint:
        speaker_mask = self._expand_to_frames(segment_mask)
        return compute_track_voiceprint(self.track, speaker_mask, self.engine)

    def _build_voice(self, segment_mask: Mask) -> Voice:
        """Run the embedder again only if the encoder's pass mixed this voice with others."""
        is_pure = self.encoding.compute_purity(segment_mask) >= _MIN_POOLING_PURITY
        can_pool = is_pure and self.engine.components.shares_encoder
        voiceprint = (self._pool_segments if can_pool else self._embed_frames)(segment_mask)
        turns = convert_mask_to_turns(self._expand_to_frames(segment_mask), self.offset_seconds)
        return Voice(join_turns(turns), self.track.channel, voiceprint)


def compute_track_voiceprint(track: SpeechTrack, speaker_mask: Mask, engine: Engine) -> Voiceprint:
    """Embed up to `MAX_EMBEDDING_SECONDS` evenly spaced one-second chunks of `speaker_mask`.

    Overlapped frames are excluded unless they are at least half of the mask.
    """
    clean_mask = speaker_mask & ~detect_overlap(track)
    is_mostly_clean = 2 * clean_mask.sum() > speaker_mask.sum()
    frame_indices = np.flatnonzero(clean_mask if is_mostly_clean else speaker_mask)
    chunks = np.array_split(frame_indices, -(-len(frame_indices) // FRAME_RATE))
    positions = np.linspace(0, len(chunks) - 1, min(len(chunks), MAX_EMBEDDING_SECONDS))
    selected = np.concatenate([chunks[index] for index in np.rint(positions).astype(int)])
    voiceprint = compute_voiceprint(track.spectra[selected], engine.components.speaker_embedder)
    return replace(voiceprint, speech_seconds=len(frame_indices) / FRAME_RATE)


def convert_mask_to_turns(frame_mask: Mask, offset_seconds: Seconds) -> list[Turn]:
    bounds = (offset_seconds + find_runs(frame_mask) / FRAME_RATE).round(2)
    return [Turn(start, end) for start, end in bounds.tolist()]
