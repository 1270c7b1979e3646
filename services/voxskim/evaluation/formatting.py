"""Formats evaluation and adaptation results as text tables and as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxskim.audio.discovery import normalize_filename
from voxskim.evaluation.evaluate import TRIAL_COLUMNS, Evaluation
from voxskim.evaluation.metrics import METRIC_DEFINITIONS, MetricEstimates
from voxskim.evaluation.trials import TrialScores
from voxskim.formats.exports import escape_control_characters, format_csv, format_table
from voxskim.local.outputs import format_report_json

if TYPE_CHECKING:
    from voxskim.evaluation.adaptation import AdaptationResult

_VERDICT_MESSAGES = {
    "better": "The adapted parameters are better on the held-out people.",
    "unclear": "The adapted parameters are not clearly better: the gain could be chance.",
    "worse": "The adapted parameters are WORSE on the held-out people. Do not use them.",
}


@dataclass(frozen=True)
class MetricTable:
    title: str
    columns: list[str]
    rows: dict[str, list[str]]  # metric key to one cell per column

    @classmethod
    def from_metrics(cls, title: str, columns: list[tuple[str, MetricEstimates]]) -> MetricTable:
        rows = {
            metric: [
                metrics[metric].format_value(metric) if metric in metrics else ""
                for _, metrics in columns
            ]
            for metric in METRIC_DEFINITIONS
            if any(metric in metrics for _, metrics in columns)
        }
        return cls(title, [name for name, _ in columns], rows)

    def format_text(self) -> str:
        rows = ([METRIC_DEFINITIONS[metric].title, *cells] for metric, cells in self.rows.items())
        return format_table([self.title, *self.columns], rows)


def build_call_table(evaluation: Evaluation) -> MetricTable:
    column_name = f"all {len(evaluation.calls)}" if evaluation.calls else "all"
    return MetricTable.from_metrics("Calls", [(column_name, evaluation.call_figures)])


def build_probe_table(evaluation: Evaluation) -> MetricTable:
    mean_column = [("mean", evaluation.probe_mean)] if len(evaluation.trials) > 1 else []
    sex_columns = [
        (f"{name}, {sex}", metrics)
        for name, metrics_by_sex in evaluation.probe_metrics_by_sex.items()
        for sex, metrics in metrics_by_sex.items()
    ]
    columns = [*evaluation.probe_metrics.items(), *mean_column, *sex_columns]
    return MetricTable.from_metrics("Probes", columns)


def format_evaluation_text(evaluation: Evaluation) -> str:
    tables = [build_call_table(evaluation), build_probe_table(evaluation)]
    notes = [
        f"Speakers: {len(evaluation.speakers)}. Strangers: {len(evaluation.strangers)}."
        f" Engine: {evaluation.engine}.\n"
    ]
    notes += [
        f"Probes of {name} with too little speech, counted as LLRs of zero:"
        f" {trials.unscored_count}.\n"
        for name, trials in evaluation.trials.items()
        if trials.unscored_count
    ]
    if evaluation.resamples:
        notes.append("In brackets: 95% intervals, from resampling calls and people.\n")
    return "\n".join([*(table.format_text() for table in tables if table.rows), "".join(notes)])


def format_evaluation_json(evaluation: Evaluation) -> str:
    return format_report_json(
        evaluation,
        parameters=evaluation.parameters,
        resamples=evaluation.resamples,
        strangers=evaluation.strangers,
        calls={
            "figures": serialize_metrics(evaluation.call_figures),
            "recordings": [
                {
                    "id": call.recording_id,
                    "people": call.people,
                    "voices": [
                        {"label": voice.label, "person": person, "llr": voice.llr}
                        for voice, person in zip(call.voices, call.reference_speakers, strict=True)
                    ],
                    "der": call.get_percentage("der"),
                    "named_error": call.get_percentage("named_error"),
                }
                for call in evaluation.calls
            ],
        },
        probes={
            "mean": serialize_metrics(evaluation.probe_mean),
            "sets": {
                name: {
                    **count_trials(trials),
                    "figures": serialize_metrics(evaluation.probe_metrics[name]),
                    "by_sex": {
                        sex: serialize_metrics(metrics)
                        for sex, metrics in evaluation.probe_metrics_by_sex[name].items()
                    },
                }
                for name, trials in evaluation.trials.items()
            },
        },
    )


def format_trials_csv(evaluation: Evaluation) -> str:
    """LLRs are not rounded, so that the metrics can be computed again exactly."""
    return format_csv(list(TRIAL_COLUMNS), evaluation.list_trials())


def format_adaptation_text(adaptation: AdaptationResult, output_path: Path) -> str:
    counts = count_trials(adaptation.trials["after"])
    printable_path = escape_control_characters(normalize_filename(str(output_path)))
    lines = [
        f"Fitted on {len(adaptation.fitted_on)} people. Measured on {len(adaptation.held_out)}"
        f" others, in {counts['same_trials']} trials of the same person and"
        f" {counts['different_trials']} of different people.\n",
        MetricTable.from_metrics("Held out", list(adaptation.metrics.items())).format_text(),
        f"Change in Cllr: {adaptation.cllr_change.format_value('cllr')}."
        " In brackets: 95% intervals.",
        _VERDICT_MESSAGES[adaptation.verdict],
        f"They are in {printable_path}, for --fitted with the {adaptation.engine} engine.\n",
    ]
    return "\n".join(lines)


def format_adaptation_json(adaptation: AdaptationResult) -> str:
    return format_report_json(
        adaptation,
        fitted_on=adaptation.fitted_on,
        held_out=adaptation.held_out,
        **count_trials(adaptation.trials["after"]),
        **{phase: serialize_metrics(metrics) for phase, metrics in adaptation.metrics.items()},
        cllr_change=asdict(adaptation.cllr_change),
        verdict=adaptation.verdict,
    )


def count_trials(trials: TrialScores) -> dict[str, int]:
    return {
        "probes": len(trials.probe_speakers),
        "people": len(set(trials.probe_speakers)),
        "too_little_speech": trials.unscored_count,
        "same_trials": int(trials.target_mask.sum()),
        "different_trials": int((~trials.target_mask).sum()),
    }


def serialize_metrics(metrics: MetricEstimates) -> Mapping[str, Any]:
    return {metric: asdict(metrics[metric]) for metric in METRIC_DEFINITIONS if metric in metrics}
