"""Runs labelled audio through the code of `skim` and `score`, and measures the results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from voxskim.audio.discovery import StrPath
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.errors import UsageError
from voxskim.evaluation.call_metrics import ScoredCall, compute_call_metrics, score_call
from voxskim.evaluation.dataset import Dataset, check_no_duplicate_recordings
from voxskim.evaluation.metrics import DEFAULT_RESAMPLE_COUNT, MetricEstimate, MetricEstimates
from voxskim.evaluation.trials import TrialScores, compute_metrics_by_sex, compute_trial_metrics
from voxskim.formats.dataframes import build_dataframe
from voxskim.infra.process_pool import WorkerPool
from voxskim.local.adaptation import score_with_adaptation
from voxskim.local.batch import Batch, assign_file_ids
from voxskim.local.labels import VoiceLabeller, map_llrs_by_name
from voxskim.local.results import ProgressHook, Report
from voxskim.speech.arrays import pack_arrays
from voxskim.speech.stages.decide import compute_label_threshold, decide_labels
from voxskim.speech.stages.score import combine_clip_llrs

if TYPE_CHECKING:
    import pandas

TRIAL_COLUMNS = {"set": str, "probe": str, "person": str, "speaker": str, "same": int, "llr": float}


@dataclass(frozen=True)
class Evaluation(Report):
    parameters: str  # the SHA-256 of the engine's parameters, packed as a fitted file
    resamples: int
    calls: tuple[ScoredCall, ...]
    call_figures: MetricEstimates
    trials: dict[str, TrialScores]  # by probe set
    probe_metrics: dict[str, MetricEstimates]
    probe_mean: MetricEstimates  # over the probe sets
    probe_metrics_by_sex: dict[str, dict[str, MetricEstimates]]  # by probe set, then by sex
    label_threshold: float

    @property
    def strangers(self) -> list[str]:
        """The people in the labels who are not enrolled. A misspelt speaker appears here."""
        people = {person for call in self.calls for person in call.people}
        people |= {person for trials in self.trials.values() for person in trials.probe_speakers}
        return sorted(people - {speaker.name for speaker in self.speakers})

    def list_trials(self) -> list[tuple[str, str, str, str, int, float]]:
        """Return every trial behind the probes' metrics, in the order of `TRIAL_COLUMNS`."""
        return [
            (set_name, probe_id, person, speaker, int(person == speaker), llr)
            for set_name, trials in self.trials.items()
            for probe_id, person, llrs in zip(
                trials.probe_ids, trials.probe_speakers, trials.llrs.tolist(), strict=True
            )
            for speaker, llr in zip(trials.speakers, llrs, strict=True)
        ]

    def to_dataframe(self) -> pandas.DataFrame:
        return build_dataframe(TRIAL_COLUMNS, self.list_trials())


def evaluate(
    dataset: Dataset,
    *,
    engine: str = DEFAULT_ENGINE,
    method: str | None = None,
    fitted: StrPath | bytes | None = None,
    jobs: int | None = None,
    resamples: int = DEFAULT_RESAMPLE_COUNT,
    model: StrPath | None = None,
    progress: ProgressHook | None = None,
) -> Evaluation:
    """Measure an engine on `dataset`. Options and failure handling are as in `voxskim.skim`.

    With a speech recognition `model`, also measure the word error against `dataset.transcripts`.
    """
    if model and not dataset.transcribed_calls:
        raise UsageError(f"--model {model} needs a directory with calls/ and transcripts.tsv.")
    if not (dataset.list_test_files() or model):
        raise UsageError(
            "There is nothing to measure. Give --calls with --reference, or --probes, or a"
            " directory that holds calls/ and reference.rttm, or probes/ and probes.csv."
            " Calls that have only transcripts.tsv need --model."
        )
    check_no_duplicate_recordings([dataset.list_enrollment_files(), dataset.list_test_files()])
    with WorkerPool(jobs) as pool, threadpool_limits(1):
        batch = Batch(pool, engine, method, fitted, progress)
        batch.warnings += dataset.warnings
        if dataset.speakers:
            batch.enroll_speakers(dataset.speakers)
        calls = _score_calls(dataset, batch)
        probe_sets = {name: _score_probes(key, batch) for name, key in dataset.probes.items()}
        trials = {name: scores for name, scores in probe_sets.items() if scores.is_measurable}
        call_metrics = compute_call_metrics(calls, batch.models, resamples)
        probe_metrics, probe_mean = compute_trial_metrics(trials, resamples) if trials else ({}, {})
        probe_metrics_by_sex = {
            name: compute_metrics_by_sex(scores, dataset.sexes, resamples)
            for name, scores in trials.items()
        }
    if model and dataset.transcripts:
        from voxskim.evaluation.word_metrics import measure_word_errors
        from voxskim.local.transcription import transcribe

        transcription = transcribe(
            dataset.transcribed_calls,
            model=model,
            engine=engine,
            fitted=fitted,
            jobs=jobs,
            progress=progress,
        )
        batch.failures += [
            failure for failure in transcription.failures if failure not in batch.failures
        ]
        word_errors = measure_word_errors(dataset.transcripts, transcription)
        call_metrics["cpwer"] = MetricEstimate(word_errors.cpwer)
    batch.warnings += [
        f"the probe set {name} is skipped: it needs trials of the same and of different people"
        for name in probe_sets
        if name not in trials
    ]
    return Evaluation(
        **batch.get_report_fields(),
        parameters=sha256(pack_arrays(batch.engine.fitted_parameters)).hexdigest(),
        resamples=resamples,
        calls=calls,
        call_figures=call_metrics,
        trials=trials,
        probe_metrics=probe_metrics,
        probe_mean=probe_mean,
        probe_metrics_by_sex=probe_metrics_by_sex,
        label_threshold=compute_label_threshold(len(batch.models), batch.engine),
    )


def _score_calls(dataset: Dataset, batch: Batch) -> tuple[ScoredCall, ...]:
    run = score_with_adaptation(batch, "skimming", list(dataset.calls), single_speaker=False)
    labels = VoiceLabeller([*batch.models]).label_recordings(run.analyses.values(), run.engine)
    recording_ids = assign_file_ids(list(dataset.calls))
    return tuple(
        score_call(recording_ids[path], analysis.seconds, dataset.calls[path], voices, batch.models)
        for (path, analysis), voices in zip(run.analyses.items(), labels, strict=True)
    )


def _score_probes(key: Mapping[Path, str], batch: Batch) -> TrialScores:
    """Score one probe set as a run of its own, so that it is adapted to no other set."""
    run = score_with_adaptation(batch, "scoring", list(key), single_speaker=True)
    speakers = list(batch.models)
    rows = [combine_clip_llrs(analysis.llrs) for analysis in run.analyses.values()]
    llrs = [map_llrs_by_name(row, speakers) or {} for row in rows]
    trials = TrialScores.from_rows(rows, [key[path] for path in run.analyses], speakers)
    probe_ids = assign_file_ids(list(key))
    return replace(
        trials,
        labels=decide_labels(llrs, len(speakers), engine=run.engine),
        probe_ids=[probe_ids[path] for path in run.analyses],
    )
