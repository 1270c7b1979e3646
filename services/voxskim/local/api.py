"""The file tools. They store nothing and never read a case."""

from contextlib import ExitStack
from pathlib import Path
from typing import Self, Unpack

from threadpoolctl import threadpool_limits

from voxskim.audio.discovery import StrPath
from voxskim.audio.sources import AudioInputs, find_single_files, find_sources
from voxskim.errors import UsageError
from voxskim.infra.process_pool import WorkerPool
from voxskim.local.adaptation import score_with_adaptation
from voxskim.local.batch import Batch, EngineOptions, Speakers, assign_file_ids
from voxskim.local.labels import VoiceLabeller, map_llrs_by_name
from voxskim.local.results import (
    Probe,
    ProbeVoice,
    ProgressHook,
    Recording,
    ScoreResult,
    SkimResult,
)
from voxskim.local.tasks import FileAnalysis
from voxskim.speech.stages.score import combine_clip_llrs


class Skimmer:
    """Keeps its workers, its speakers and its unknowns' numbers from one call to the next.

    `speakers` has one directory of audio per person, or maps each name to audio. `fitted` is a
    file from `voxskim fit` or `voxskim adapt`. `jobs` defaults to every usable core.

    Each call of `skim` or `score` adapts the scores to the speakers and to the files of that call.

    A file or speaker that cannot be used is listed in a result's `failures`. Wrong arguments
    raise `UsageError`, and missing models `ModelsUnavailableError`.
    """

    def __init__(
        self,
        speakers: Speakers | None = None,
        *,
        engine: str = "neural",
        method: str | None = None,
        fitted: StrPath | bytes | None = None,
        jobs: int | None = None,
        progress: ProgressHook | None = None,
    ) -> None:
        with ExitStack() as stack:
            self._pool = stack.enter_context(WorkerPool(jobs))
            self._enrollment_batch = Batch(self._pool, engine, method, fitted, progress)
            if speakers is not None:
                self._enrollment_batch.enroll_speakers(speakers)
            stack.pop_all()
        self._speaker_names = list(self._enrollment_batch.models)
        self._labeller = VoiceLabeller(self._speaker_names)

    def skim(self, calls: AudioInputs) -> SkimResult:
        """Label who speaks when in each recording. `calls` are paths, or audio in memory."""
        sources, batch = find_sources(calls), self._enrollment_batch.copy()
        run = score_with_adaptation(batch, "skimming", sources, single_speaker=False)
        ids = assign_file_ids([source.path for source in sources])
        with threadpool_limits(1):
            labels = self._labeller.label_recordings(run.analyses.values(), run.engine)
        recordings = tuple(
            Recording(path, ids[path], analysis.seconds, analysis.quality, voices)
            for (path, analysis), voices in zip(run.analyses.items(), labels, strict=True)
        )
        if run.separation and run.separation.grade == "poor":
            batch.warnings.append(
                "the people in these recordings are poorly told apart: a stranger gets a name"
                f" with a probability of about {run.separation.stranger_naming_rate:.0%}"
            )
        return SkimResult(
            **batch.get_report_fields(), recordings=recordings, separation=run.separation
        )

    def score(self, probes: AudioInputs) -> ScoreResult:
        """Score each voice of each probe, a short clip, against each speaker."""
        sources, batch = find_single_files(probes), self._enrollment_batch.copy()
        if not (self._speaker_names or batch.failures):
            raise UsageError(
                "There are no speakers to score. Give each speaker a directory of audio."
            )
        scored_sources = sources if self._speaker_names else []
        run = score_with_adaptation(batch, "scoring", scored_sources, single_speaker=True)
        ids = assign_file_ids([source.path for source in sources])
        scored_probes = tuple(
            self._build_probe(path, ids[path], analysis) for path, analysis in run.analyses.items()
        )
        batch.warnings += [
            f"{probe.path} has {len(probe.voices)} voices: each speaker gets its highest LLR"
            for probe in scored_probes
            if len(probe.voices) > 1
        ]
        return ScoreResult(**batch.get_report_fields(), probes=scored_probes)

    def _build_probe(self, path: Path, probe_id: str, analysis: FileAnalysis) -> Probe:
        names = self._speaker_names
        voices = tuple(
            ProbeVoice(voice.turns, voice.duration_seconds, llrs)
            for voice, row in zip(analysis.voices, analysis.llrs, strict=True)
            if (llrs := map_llrs_by_name(row, names))
        )
        seconds = sum((voice.duration_seconds for voice in analysis.voices), 0.0)
        llrs = map_llrs_by_name(combine_clip_llrs(analysis.llrs), names)
        return Probe(path, probe_id, seconds, llrs, voices)

    def close(self) -> None:
        """End the worker processes."""
        self._pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self._pool.__exit__(error_type, *details)


def skim(
    calls: AudioInputs, speakers: Speakers | None = None, **options: Unpack[EngineOptions]
) -> SkimResult:
    """Label who speaks when in each recording. `options` are those of `Skimmer`."""
    sources = find_sources(calls)  # before the work of enrolling
    with Skimmer(speakers, **options) as skimmer:
        return skimmer.skim(sources)


def score(probes: AudioInputs, speakers: Speakers, **options: Unpack[EngineOptions]) -> ScoreResult:
    """Score clips of one person against each speaker. `options` are those of `Skimmer`."""
    sources = find_single_files(probes)
    with Skimmer(speakers, **options) as skimmer:
        return skimmer.score(sources)
