"""A comparison as an HTML report, as JSON and as text."""

import json
import math
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache

import jinja2
from markupsafe import Markup

from voxskim.comparison.results import Comparison
from voxskim.formats.evidence import Evidence
from voxskim.formats.exports import Cell, escape_control_characters, format_duration, format_table
from voxskim.formats.html_templates import create_template_environment

_JSON_VERSION = 1


def render_report_article(comparison: Comparison) -> Markup:
    """Return the report without a style sheet, for a page that has its own."""
    template = _create_environment().get_template("article.html")
    return Markup(template.render(comparison=comparison, created_at=datetime.now(UTC)))


def render_report_document(comparison: Comparison) -> str:
    template = _create_environment().get_template("document.html")
    return template.render(article=render_report_article(comparison))


def format_comparison_json(comparison: Comparison) -> str:
    document = {"version": _JSON_VERSION, **asdict(comparison)}
    return json.dumps(document, ensure_ascii=False, allow_nan=False, indent=2) + "\n"


def format_comparison_text(comparison: Comparison) -> str:
    file_rows: list[list[Cell]] = [
        [file.id, file.name, None if file.error else format_duration(file.seconds)]
        for file in comparison.files
    ]
    voice_rows: list[list[Cell]] = [
        [
            f"{side_name} {voice.number}",
            f"{voice.speech_seconds:.1f} s",
            f"{voice.snr_db:.0f} dB",
            " ".join(voice.file_ids),
            f"{format_duration(voice.turns[0].start_seconds)} of {voice.turns[0].file_id}",
        ]
        for side_name, side in (("known", comparison.known), ("questioned", comparison.questioned))
        for voice in side.voices
    ]
    pair_rows: list[list[Cell]] = [
        [pair.known_voice, pair.questioned_voice, pair.llr] for pair in comparison.pairs
    ]
    sections = [format_table(["Id", "File", "Length"], file_rows)]
    if voice_rows:
        sections.append(format_table(["Voice", "Speech", "SNR", "Files", "First at"], voice_rows))
    if len(pair_rows) > 1:
        sections.append(format_table(["Known voice", "Questioned voice", "LLR"], pair_rows))
    sections.append(comparison.conclusion.replace(". ", ".\n") + "\n")
    if comparison.llr is not None:
        sections.append("This is a lead to check, never proof. --report lists its limits.\n")
    return "\n".join(sections)


@cache
def _create_environment() -> jinja2.Environment:
    environment = create_template_environment("voxskim.comparison")
    environment.globals["list_axis_ticks"] = _list_axis_ticks
    environment.filters |= {
        "format_duration": format_duration,
        "printable": escape_control_characters,
        "to_evidence": Evidence,
    }
    return environment


def _list_axis_ticks(low: float, high: float) -> range:
    step = 2 if high - low < 20 else 5 * math.ceil((high - low) / 60)
    return range(math.ceil(low / step) * step, math.floor(high) + 1, step)
