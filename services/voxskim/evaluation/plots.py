"""DET and Tippett plots, as SVG."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri
from sklearn.metrics import roc_curve

from voxskim.evaluation.trials import TrialScores

# Okabe and Ito's colours, which are distinguishable for colour-blind readers.
_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_DET_TICK_PERCENTS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60])
_RC_PARAMS: dict[Any, object] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "voxskim",  # so that equal results give equal files
    "font.family": "sans-serif",
    "text.parse_math": False,  # a set's name may hold a dollar sign
    "axes.grid": True,
    "grid.color": "#e4e4e4",
    "axes.edgecolor": "#888888",
}


def render_det_plot(probe_sets: Mapping[str, TrialScores]) -> bytes:
    return _render_svg(probe_sets, _draw_det_curve)


def render_tippett_plot(probe_sets: Mapping[str, TrialScores]) -> bytes:
    return _render_svg(probe_sets, _draw_tippett_curves)


def _draw_det_curve(axes: Axes, trials: TrialScores, color: str) -> None:
    false_alarm_rates, hit_rates, _ = roc_curve(trials.target_mask.ravel(), trials.llrs.ravel())
    # A rate of zero maps to minus infinity, so it is drawn along the edge.
    x, y = ndtri(np.clip([false_alarm_rates, 1 - hit_rates], _DET_TICK_PERCENTS[0] / 100, 0.999))
    axes.plot(x, y, color=color)
    ticks, labels = (
        ndtri(_DET_TICK_PERCENTS / 100),
        [f"{percent:g}" for percent in _DET_TICK_PERCENTS],
    )
    limits = ticks[0] - 0.05, ticks[-1]
    axes.plot(limits, limits, color="#bbbbbb", linewidth=0.8, zorder=1)
    axes.set(xticks=ticks, xticklabels=labels, xlim=limits, xlabel="False alarms, %")
    axes.set(yticks=ticks, yticklabels=labels, ylim=limits, ylabel="Misses, %")


def _draw_tippett_curves(axes: Axes, trials: TrialScores, color: str) -> None:
    for llrs, line_style in (
        (trials.llrs[trials.target_mask], "-"),
        (trials.llrs[~trials.target_mask], "--"),
    ):
        sorted_llrs = np.sort(llrs)
        indices = np.unique(np.linspace(0, len(llrs) - 1, 2000).round().astype(int))
        percent_above = 100 * (1 - indices / len(llrs))
        axes.step(
            [*sorted_llrs[indices], sorted_llrs[-1]], [*percent_above, 0], line_style, color=color
        )
    axes.axvline(0, color="#888888", linewidth=0.8)
    axes.set(xlabel="LLR (natural log)", ylabel="Trials at or above it, %", ylim=(-1, 101))


def _render_svg(
    probe_sets: Mapping[str, TrialScores], draw_curves: Callable[[Axes, TrialScores, str], None]
) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text with its own fonts
        figure = Figure((5, 5), layout="constrained")
        axes = figure.subplots()
        colors = np.resize(_COLORS, len(probe_sets)).tolist()
        for trials, color in zip(probe_sets.values(), colors, strict=True):
            draw_curves(axes, trials, color)
        lines = [Line2D([], [], color=color) for color in colors]
        figure.legend(lines, list(probe_sets), loc="outside upper center", ncols=4, frameon=False)
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()
