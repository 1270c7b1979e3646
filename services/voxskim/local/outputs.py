"""The file tools' results as RTTM, CSV, JSON and tables."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxskim.audio.discovery import normalize_filename
from voxskim.formats.exports import Cell, format_csv, format_duration, format_rttm, format_table
from voxskim.local.results import LabelledVoice, Recording, Report, ScoreResult, SkimResult
from voxskim.speech.voice import Turn

if TYPE_CHECKING:
    from voxskim.client.manifest import ManifestEntry

type ManifestEntries = Mapping[Path, ManifestEntry]

_JSON_VERSION = 1
_TOO_LITTLE_SPEECH_TEXT = "(too little speech)"


def format_skim_rttm(result: SkimResult) -> str:
    return format_rttm(
        (recording.id, turn.start, turn.end, voice.label)
        for recording in result.recordings
        for turn, voice in recording.list_turns()
    )


def format_skim_csv(result: SkimResult, entries: ManifestEntries | None = None) -> str:
    """Return one row per turn, and one row without a turn for a recording without speech."""
    metadata_columns = ["started_at", "caller", "callee"]

    def iter_rows() -> Iterator[list[Cell]]:
        for recording in result.recordings:
            metadata = _get_manifest_fields(recording, entries)
            file = [
                normalize_filename(str(recording.path)),
                *(metadata.get(key) for key in metadata_columns),
            ]
            turns: list[list[Cell]] = [
                [round(turn.start, 3), round(turn.end, 3), v.label, v.kind, _round_llr(v.llr)]
                for turn, v in recording.list_turns()
            ]
            for turn in turns or [[None, None, None, "no-speech", None]]:
                yield [*file, *turn, recording.quality.damage]

    return format_csv(
        ["file", *metadata_columns, "start", "end", "speaker", "kind", "llr", "damage"], iter_rows()
    )


def format_skim_json(result: SkimResult, entries: ManifestEntries | None = None) -> str:
    recordings = [
        {
            "file": normalize_filename(str(recording.path)),
            "id": recording.id,
            "seconds": round(recording.seconds, 3),
            "quality": {
                "damage": recording.quality.damage,
                "clipping": round(recording.quality.clipping, 5),
                "snr": round(recording.quality.snr, 1),
            },
            "manifest": _get_manifest_fields(recording, entries) or None,
            "voices": [_serialize_voice(voice) for voice in recording.voices],
        }
        for recording in result.recordings
    ]
    separation = result.separation and asdict(result.separation) | {
        "grade": result.separation.grade
    }
    return format_report_json(result, separation=separation, recordings=recordings)


def format_skim_table(result: SkimResult, entries: ManifestEntries | None = None) -> str:
    rows: list[list[Cell]] = []
    for recording in result.recordings:
        metadata = _get_manifest_fields(recording, entries)
        metadata_cells: list[Cell] = [
            recording.id + (" (damaged)" if recording.quality.damage else ""),
            (metadata.get("started_at") or "")[:16].replace("T", " "),
            metadata.get("caller"),
            metadata.get("callee"),
            format_duration(recording.seconds),
        ]
        if not recording.voices:
            rows.append([*metadata_cells, "(no speech)", None, None, None, None])
        for voice in recording.voices:
            label = _TOO_LITTLE_SPEECH_TEXT if voice.kind == "too-little-speech" else voice.label
            speech_cells: list[Cell] = [
                format_duration(voice.seconds),
                len(voice.turns),
                format_duration(voice.turns[0].start),
            ]
            rows.append([*metadata_cells, label, voice.llr, *speech_cells])
            metadata_cells = [None] * len(metadata_cells)
    header = ["Recording", "Started", "Caller", "Callee", "Length"]
    return format_table([*header, "Voice", "LLR", "Speech", "Turns", "First at"], rows)


def format_skim_summary(result: SkimResult) -> str:
    """Return a table of the detected labels, in descending order of recording count."""
    seconds_by_label: dict[str, dict[str, float]] = {}  # seconds, by label and recording
    for recording in result.recordings:
        for voice in recording.voices:
            if voice.kind != "too-little-speech":
                seconds = seconds_by_label.setdefault(voice.label, {})
                seconds[recording.id] = seconds.get(recording.id, 0) + voice.seconds
    ranked = sorted(
        seconds_by_label.items(), key=lambda item: (-len(item[1]), -sum(item[1].values()))
    )
    rows: list[list[Cell]] = [
        [label, len(s), format_duration(sum(s.values()))] for label, s in ranked
    ]
    return format_table(["Voice", "Recordings", "Speech"], rows) if rows else ""


def format_score_csv(result: ScoreResult) -> str:
    rows = (
        (probe.id, speaker.name, _round_llr(probe.llrs[speaker.name] if probe.llrs else None))
        for probe in result.probes
        for speaker in result.speakers
    )
    return format_csv(["probe", "speaker", "llr"], rows)


def format_score_json(result: ScoreResult) -> str:
    probes = [
        {
            "file": normalize_filename(str(probe.path)),
            "id": probe.id,
            "seconds": round(probe.seconds, 3),
            "llrs": None if probe.llrs is None else _round_llrs(probe.llrs),
            "voices": [
                {
                    "seconds": round(voice.seconds, 3),
                    "llrs": _round_llrs(voice.llrs),
                    "turns": _serialize_turns(voice.turns),
                }
                for voice in probe.voices
            ],
        }
        for probe in result.probes
    ]
    return format_report_json(result, probes=probes)


def format_score_table(result: ScoreResult) -> str:
    rows: list[list[Cell]] = []
    for probe in result.probes:
        best_match = max((probe.llrs or {}).items(), key=lambda item: item[1], default=None)
        rows.append(
            [
                probe.id,
                format_duration(probe.seconds),
                len(probe.voices) or None,
                *(best_match or (_TOO_LITTLE_SPEECH_TEXT, None)),
            ]
        )
    return format_table(["Probe", "Speech", "Voices", "Closest speaker", "LLR"], rows)


def _serialize_voice(voice: LabelledVoice) -> dict[str, object]:
    return {
        "label": voice.label,
        "kind": voice.kind,
        "llr": _round_llr(voice.llr),
        "llrs": _round_llrs(voice.llrs),
        "possible_matches": voice.possible_matches,
        "channel": voice.channel,
        "seconds": round(voice.seconds, 3),
        "turns": _serialize_turns(voice.turns),
    }


def _serialize_turns(turns: Iterable[Turn]) -> list[dict[str, float]]:
    return [{"start": round(turn.start, 3), "end": round(turn.end, 3)} for turn in turns]


def _get_manifest_fields(recording: Recording, entries: ManifestEntries | None) -> dict[str, Any]:
    if not entries or not (entry := entries.get(recording.path)):
        return {}
    return {
        "started_at": entry.started_at and entry.started_at.isoformat(),
        "caller": entry.caller,
        "callee": entry.callee,
        "direction": entry.direction,
        "tags": entry.tags,
        "id": entry.id,
        "fields": entry.fields,
    }


def format_report_json(report: Report, **results: object) -> str:
    document = {
        "version": _JSON_VERSION,
        "engine": report.engine,
        "engine_digest": report.engine_digest,
        "method": report.method,
        "speakers": [{"name": s.name, "seconds": round(s.seconds, 3)} for s in report.speakers],
        **results,
        "failures": [
            {"file": normalize_filename(str(f.path)), "reason": f.reason} for f in report.failures
        ],
        "warnings": [normalize_filename(warning) for warning in report.warnings],
    }
    text = io.StringIO()  # `dumps` would hold every chunk in a list, at several times the size
    json.dump(document, text, ensure_ascii=False, allow_nan=False, indent=2)
    return text.getvalue() + "\n"


def _round_llrs(llrs: Mapping[str, float]) -> dict[str, float | None]:
    return {name: _round_llr(llr) for name, llr in llrs.items()}


def _round_llr(llr: float | None) -> float | None:
    return None if llr is None else round(llr, 4)
