"""Adapt the engine to the speakers and files of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from threadpoolctl import threadpool_limits

from voxskim.audio.sources import RecordingSource
from voxskim.local.batch import Batch
from voxskim.local.results import ProgressStage
from voxskim.local.tasks import FileAnalysis
from voxskim.speech.engine import Engine
from voxskim.speech.scoring.separation import Separation, measure_separation
from voxskim.speech.scoring.statistics import MAX_ADAPTATION_RECORDINGS, compute_case_statistics
from voxskim.speech.stages.score import compute_llr_corrections
from voxskim.speech.voice import Voiceprint


@dataclass(frozen=True)
class AdaptedRun:
    engine: Engine
    analyses: Mapping[Path, FileAnalysis]  # with the LLRs of `engine`
    separation: Separation | None


def score_with_adaptation(
    batch: Batch,
    stage: ProgressStage,
    inputs: Sequence[Path | RecordingSource],
    single_speaker: bool,
) -> AdaptedRun:
    """Run `batch.score_files`, and correct its LLRs with the statistics of all `inputs`."""
    analyses = batch.score_files(stage, inputs, single_speaker)
    speakers = [model.voiceprint for model in batch.models.values()]
    recordings = [[voice.voiceprint for voice in analysis.voices] for analysis in analyses.values()]
    sample = sorted(filter(None, recordings), key=_compute_digest)[:MAX_ADAPTATION_RECORDINGS]
    with threadpool_limits(1):
        engine = batch.engine.adapt_to_case(
            compute_case_statistics(speakers, sample, batch.engine.backend)
        )
        voiceprints = [voiceprint for recording in recordings for voiceprint in recording]
        corrections = iter(compute_llr_corrections(voiceprints, speakers, batch.engine, engine))
        for path, analysis in analyses.items():
            llrs = [
                None if row is None else row + correction
                for row, correction in zip(analysis.llrs, corrections, strict=False)
            ]
            analyses[path] = replace(analysis, llrs=llrs)
        return AdaptedRun(engine, analyses, measure_separation(speakers, sample, engine))


def _compute_digest(voiceprints: list[Voiceprint]) -> bytes:
    """Return a sort key that depends on neither the file's name nor its position."""
    return sha256(voiceprints[0].to_array().tobytes()).digest()
