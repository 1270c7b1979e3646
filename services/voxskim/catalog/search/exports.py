"""Search results as JSON, CSV or RTTM."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any

from voxskim import v1
from voxskim.formats.exports import Cell, format_rttm, sanitize_rttm_field
from voxskim.formats.messages import format_enum_field, parse_resource_id
from voxskim.formats.streaming import iter_csv_chunks, iter_json_chunks

type JsonObject = dict[str, Any]

_RECORDING_COLUMNS = ("id", "file", "started_at", "caller", "callee", "state", "sha256")
_VOICE_COLUMNS = ("speaker", "label", "llr", "speech_seconds", "longest_turn_seconds", "reviewer")
_TRAILING_COLUMNS = ("path", "direction", "fields")


@dataclass(frozen=True)
class RttmNames:
    """The fields that keep files and speakers distinct in RTTM, which allows no whitespace."""

    file_ids: Mapping[int, str]  # by recording id
    speaker_fields: Mapping[str, str]  # by display name


def render_search_export(
    export_format: v1.ExportResultsRequest.Format.ValueType,
    pages: Iterable[Sequence[v1.Recording]],
    rttm_names: RttmNames,
    time_zone: tzinfo,
    flags_privileged: bool,
) -> Iterator[str]:
    """Yield the file in chunks, reading one of `pages` at a time.

    `flags_privileged` adds the CSV column `privileged`. JSON always has that key, and RTTM has a
    comment line before each privileged recording.
    """
    json_pages = ([build_recording_json(message, time_zone) for message in page] for page in pages)
    if export_format == v1.ExportResultsRequest.FORMAT_JSON:
        yield from iter_json_chunks(json_pages)
    elif export_format == v1.ExportResultsRequest.FORMAT_CSV:
        trailing_columns = [*_TRAILING_COLUMNS, *(["privileged"] if flags_privileged else [])]
        csv_pages = (
            [row for recording in page for row in _iter_csv_rows(recording, trailing_columns)]
            for page in json_pages
        )
        header = [
            *_RECORDING_COLUMNS,
            *_VOICE_COLUMNS,
            "possible_matches",
            *trailing_columns,
            "in_model",
        ]
        yield from iter_csv_chunks(header, csv_pages)
    else:
        for page in json_pages:
            yield "".join(_format_recording_rttm(recording, rttm_names) for recording in page)


def build_recording_json(recording: v1.Recording, time_zone: tzinfo) -> JsonObject:
    metadata, started_at = recording.metadata, None
    if metadata.HasField("start_time"):
        started_at = metadata.start_time.ToDatetime(UTC).astimezone(time_zone).isoformat()
    is_unknown_by_name = {
        voice.party.display_name: voice.state == v1.Voice.STATE_UNKNOWN
        for voice in recording.voices
        if voice.party.name
    }
    return {
        "id": parse_resource_id(recording.name),
        "file": metadata.file,
        "started_at": started_at,
        "speakers": [name for name, is_unknown in is_unknown_by_name.items() if not is_unknown],
        "unknowns": [name for name, is_unknown in is_unknown_by_name.items() if is_unknown],
        "caller": metadata.caller or None,
        "callee": metadata.callee or None,
        "direction": format_enum_field(metadata, "direction") or None,
        "path": metadata.path or None,
        "tags": list(metadata.tags),
        "fields": dict(sorted(metadata.fields.items())),
        "state": format_enum_field(recording, "state"),
        "reason": recording.reason or None,
        "seconds": round(recording.duration_seconds, 3),
        "sha256": recording.sha256,
        "listened": recording.listened,
        "relevant": recording.relevant,
        "privileged": recording.privileged,
        "voices": list(map(_build_voice_json, recording.voices)),
    }


def _build_voice_json(voice: v1.Voice) -> JsonObject:
    return {
        "id": parse_resource_id(voice.name),
        "speaker": voice.party.display_name or None,
        "label": format_enum_field(voice, "state"),
        "llr": round(voice.llr, 4) if voice.HasField("llr") else None,
        "in_model": voice.in_model,
        **({"clip_llr": round(voice.clip_llr, 4)} if voice.HasField("clip_llr") else {}),
        "possible_matches": [
            {"speaker": match.party.display_name, "llr": round(match.llr, 4)}
            for match in voice.possible_matches
            if not match.in_model
        ],
        "reviewer": voice.reviewer or None,
        "channel": voice.channel,
        "speech_seconds": round(voice.speech_seconds, 3),
        "longest_turn_seconds": round(voice.longest_turn_seconds, 3),
        "turns": [
            {"start": round(turn.start_seconds, 3), "end": round(turn.end_seconds, 3)}
            for turn in voice.turns
        ],
    }


def _iter_csv_rows(recording: JsonObject, trailing_columns: Sequence[str]) -> Iterator[list[Cell]]:
    """Yield one row per voice, or one row with empty voice columns if there is no voice."""
    for voice in recording["voices"] or [{}]:
        yield [
            *map(recording.get, _RECORDING_COLUMNS),
            *map(voice.get, _VOICE_COLUMNS),
            _format_nested_cell(voice.get("possible_matches")),
            *(_format_nested_cell(recording[column]) for column in trailing_columns),
            _format_nested_cell(voice.get("in_model")),
        ]


def _format_nested_cell(value: object) -> Cell:
    """Return text as it is, and a boolean or a non-empty collection as JSON."""
    if value in (None, [], {}):
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _format_recording_rttm(recording: JsonObject, rttm_names: RttmNames) -> str:
    file_id, turns = rttm_names.file_ids[recording["id"]], []
    for voice in recording["voices"]:
        name = voice["speaker"] or f"{voice['label']}-{voice['id']}"
        speaker_field = rttm_names.speaker_fields.get(name, name)
        turns += [(file_id, turn["start"], turn["end"], speaker_field) for turn in voice["turns"]]
    comment = f";; privileged {sanitize_rttm_field(file_id)}\n" if recording["privileged"] else ""
    return comment + format_rttm(sorted(turns))
