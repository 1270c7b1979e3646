"""Renders an evaluation as one self-contained HTML file."""

from base64 import b64encode
from datetime import UTC, datetime
from importlib.metadata import version

from voxskim.audio.discovery import normalize_filename
from voxskim.evaluation import call_metrics, formatting, plots
from voxskim.evaluation.evaluate import Evaluation
from voxskim.evaluation.metrics import METRIC_DEFINITIONS
from voxskim.formats.exports import format_duration
from voxskim.formats.html_templates import create_template_environment


def render_evaluation_html(evaluation: Evaluation) -> str:
    environment = create_template_environment("voxskim.evaluation", ".")
    environment.filters |= {
        "duration": format_duration,
        "printable": lambda value: normalize_filename(str(value)),
    }
    probe_sets = evaluation.trials
    svgs = [
        render(probe_sets)
        for render in (plots.render_det_plot, plots.render_tippett_plot)
        if probe_sets
    ]
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        metrics=METRIC_DEFINITIONS,
        call_table=formatting.build_call_table(evaluation),
        probe_table=formatting.build_probe_table(evaluation),
        trial_counts={name: formatting.count_trials(trials) for name, trials in probe_sets.items()},
        plots=[f"data:image/svg+xml;base64,{b64encode(svg).decode()}" for svg in svgs],
        calls_by_error=sorted(evaluation.calls, key=_get_max_error_percent, reverse=True),
        enrolled={speaker.name for speaker in evaluation.speakers},
        threshold=evaluation.label_threshold,
        collar_seconds=call_metrics.COLLAR_SECONDS,
        version=version("voxskim"),
        created_at=datetime.now(UTC),
    )


def _get_max_error_percent(call: call_metrics.ScoredCall) -> float:
    return max(call.get_percentage("der") or 0, call.get_percentage("named_error") or 0)
