"""Refits an engine's back end and calibration, and measures the change on held-out people."""

import functools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from voxskim.audio.decode import decode_audio
from voxskim.audio.discovery import StrPath
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.engines.registry import load_engine
from voxskim.errors import UsageError
from voxskim.evaluation.dataset import Dataset, check_no_duplicate_recordings
from voxskim.evaluation.metrics import (
    DEFAULT_RESAMPLE_COUNT,
    MetricEstimate,
    MetricEstimates,
    bootstrap_metrics,
)
from voxskim.evaluation.sessions import MIN_SESSION_SECONDS, find_speaker_turns, write_session_files
from voxskim.evaluation.trials import TrialScores, compute_trial_metrics, list_trial_speakers
from voxskim.fitting.engine.fit import fit_engine
from voxskim.infra.process_pool import WorkerPool
from voxskim.local.batch import Batch
from voxskim.local.results import Progress, ProgressHook, ProgressStage, Report
from voxskim.local.tasks import EngineConfig, load_cached_engine
from voxskim.speech.arrays import Ints, pack_arrays
from voxskim.speech.engine import Engine
from voxskim.speech.scoring.statistics import compute_case_statistics
from voxskim.speech.stages.analyze import analyze_clip
from voxskim.speech.stages.score import score_against_speakers
from voxskim.speech.voice import SAMPLE_RATE, SpeakerModel, Voice

MIN_ADAPTATION_SPEAKERS = 12  # with two or more sessions

_HOLD_OUT_INTERVAL = 3  # every third person
_PROBE_SECONDS = (3, 10, 3, 10, 3, 10, 20)  # a session is cut into these probes until it ends
_MIN_PROBE_SECONDS = 2


@dataclass(frozen=True)
class AdaptationResult(Report):
    fitted: bytes  # for `--fitted`: the measured parameters, fitted without the held-out people
    fitted_on: tuple[str, ...]
    held_out: tuple[str, ...]
    trials: dict[str, TrialScores]  # keyed by "before" and "after"
    metrics: dict[str, MetricEstimates]  # keyed by "before" and "after"
    cllr_change: MetricEstimate  # after minus before, so a negative value is an improvement

    @property
    def verdict(self) -> Literal["better", "worse", "unclear"]:
        if self.cllr_change.value > 0:
            return "worse"
        return "better" if (self.cllr_change.high or 0) < 0 else "unclear"


@dataclass(frozen=True)
class _HeldOutVoices:
    enrollment: Voice | None  # of the person's first session; None if no speech is detected
    probes: list[Voice]  # of clips from their other sessions


def adapt_engine(
    dataset: Dataset,
    *,
    engine: str = DEFAULT_ENGINE,
    fitted: StrPath | bytes | None = None,
    jobs: int | None = None,
    progress: ProgressHook | None = None,
) -> AdaptationResult:
    """Adapt on the speakers and calls of `dataset`. A recording is one session of each person."""
    _validate_dataset(dataset)
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        WorkerPool(jobs) as pool,
        threadpool_limits(1),
    ):
        batch = Batch(pool, engine, None, fitted, progress)
        batch.warnings += dataset.warnings

        def map_with_progress(
            stage: ProgressStage, function: Callable[[Any], Any], items: Iterable[Any]
        ) -> Iterator[Any]:
            items = list(items)
            for done_count, result in enumerate(pool.map(function, items), 1):
                batch.progress(Progress(stage, done_count, len(items)))
                yield result

        turns = find_speaker_turns(dataset, batch)
        sessions = write_session_files(turns, Path(temporary_directory), pool, batch)
        session_counts = {person: len(paths) for person, paths in sessions.items()}
        eligible = _require_multi_session_people(session_counts)
        held_out = eligible[_HOLD_OUT_INTERVAL - 1 :: _HOLD_OUT_INTERVAL]
        training_sessions = {
            person: paths for person, paths in sessions.items() if person not in held_out
        }

        base_parameters = batch.engine.fitted_parameters
        adapted_parameters = fit_engine(
            engine,
            training_sessions,
            [],
            base_parameters=base_parameters,
            map_function=functools.partial(map_with_progress, "fitting"),
        )
        adapted_bytes = pack_arrays(adapted_parameters)

        engine_config = EngineConfig(engine, None, pack_arrays(base_parameters))
        task = functools.partial(_analyze_sessions, engine_config=engine_config)
        analyses = map_with_progress("measuring", task, [sessions[person] for person in held_out])
        voices = dict(zip(held_out, analyses, strict=True))
        trials = {
            "before": _score_trials(voices, batch.engine),
            "after": _score_trials(voices, load_engine(engine, None, adapted_bytes)),
        }
        if not trials["after"].is_measurable:
            raise UsageError(
                f"No speech was found in the turns of the {len(held_out)} people who are held out."
            )
        metrics, _ = compute_trial_metrics(trials, DEFAULT_RESAMPLE_COUNT)
        cllr_change = _estimate_cllr_change(trials["before"], trials["after"])
    return AdaptationResult(
        **batch.get_report_fields(),
        fitted=adapted_bytes,
        fitted_on=tuple(training_sessions),
        held_out=tuple(held_out),
        trials=trials,
        metrics=metrics,
        cllr_change=cllr_change,
    )


def _validate_dataset(dataset: Dataset) -> None:
    recording_counts = Counter(
        {person: len(paths) for person, paths in dataset.list_files_by_speaker().items()}
    )
    recording_counts.update(person for turns in dataset.calls.values() for person in turns)
    if not recording_counts:
        raise UsageError(
            "There are no recordings. Give --speakers a directory with one subdirectory per person,"
            " or give --calls with --reference, or a directory that holds speakers/ or calls/."
        )
    _require_multi_session_people(recording_counts)
    check_no_duplicate_recordings(
        [path] for path in [*dataset.list_enrollment_files(), *dataset.calls]
    )


def _require_multi_session_people(session_counts: Mapping[str, int]) -> list[str]:
    """Return the people with several sessions, or raise `UsageError` if they are too few."""
    people = [person for person, count in session_counts.items() if count > 1]
    if len(people) < MIN_ADAPTATION_SPEAKERS:
        raise UsageError(
            f"Adapting needs {MIN_ADAPTATION_SPEAKERS} people who each speak for"
            f" {MIN_SESSION_SECONDS:.0f} s in two recordings made on different occasions."
            f" Here, {len(people)} of {len(session_counts)} people do."
            " Add recordings with --speakers, or with --calls and --reference."
        )
    return people


def _analyze_sessions(paths: list[Path], engine_config: EngineConfig) -> _HeldOutVoices:
    engine = load_cached_engine(engine_config)
    first, *others = (decode_audio(path, path.name).samples for path in paths)
    boundaries = np.cumsum(_PROBE_SECONDS) * SAMPLE_RATE
    clips = [clip for samples in others for clip in np.split(samples, boundaries, axis=1)[:-1]]
    probes = [
        voice
        for clip in clips
        if clip.shape[1] >= _MIN_PROBE_SECONDS * SAMPLE_RATE
        and (voice := analyze_clip(clip, engine))
    ]
    return _HeldOutVoices(analyze_clip(first, engine), probes)


def _score_trials(voices_by_person: Mapping[str, _HeldOutVoices], engine: Engine) -> TrialScores:
    models: dict[str, SpeakerModel] = {}
    probes: list[Voice] = []
    probe_speakers: list[str] = []
    for person, voices in voices_by_person.items():
        if voices.enrollment:
            models[person] = SpeakerModel(voices.enrollment.voiceprint)
        probes += voices.probes
        probe_speakers += [person] * len(voices.probes)
    statistics = compute_case_statistics(
        [model.voiceprint for model in models.values()],
        [[probe.voiceprint] for probe in probes],
        engine.backend,
    )
    rows = score_against_speakers(probes, list(models.values()), engine.adapt_to_case(statistics))
    return TrialScores.from_rows(rows, probe_speakers, list(models))


def _estimate_cllr_change(before: TrialScores, after: TrialScores) -> MetricEstimate:
    """The bootstrap is paired: both sides use the same resample, which narrows the interval."""
    people = list_trial_speakers([before, after])

    def compute_change(draw_counts: Ints) -> dict[str, float]:
        counts_by_person = dict(zip(people, draw_counts.tolist(), strict=True))
        if not (baseline := before.compute_metrics(counts_by_person)):
            return {}
        return {"cllr": after.compute_metrics(counts_by_person)["cllr"] - baseline["cllr"]}

    return bootstrap_metrics(compute_change, len(people), DEFAULT_RESAMPLE_COUNT)["cllr"]
