"""Reading the rows of an older archive as those of the current version.

To change the archived tables, append an `UpgradeStep` to `UPGRADE_STEPS`. That increments
`ARCHIVE_VERSION`. A step uses literal table and column names, because it must keep producing the
same version when the schema changes again.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from voxskim.catalog.db.format_1 import convert_step_to_stage_states
from voxskim.catalog.db.tables import StageState
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.transcripts.terms import extract_terms, format_terms

type JsonRow = dict[str, Any]
type TableReader = Callable[[str], Iterable[JsonRow]]
"""Streams the rows of the table with the given name. Each call starts at the first row."""


@dataclass(frozen=True)
class UpgradeStep:
    """The conversion from one version to the next."""

    new_tables: frozenset[str] = frozenset()
    """The tables that the older version lacks. They are empty unless they have a converter."""

    converters: Mapping[str, Callable[[TableReader], Iterable[JsonRow]]] = field(
        default_factory=dict
    )
    """By table name: a function that streams the new rows, given a reader of the older version."""

    def read_table(self, read_old_table: TableReader, table_name: str) -> Iterable[JsonRow]:
        if convert := self.converters.get(table_name):
            return convert(read_old_table)
        return () if table_name in self.new_tables else read_old_table(table_name)


def _drop_recording_step(read_table: TableReader) -> Iterator[JsonRow]:
    for recording in read_table("recordings"):
        yield {column: value for column, value in recording.items() if column != "step"}


def _derive_recording_stages(read_table: TableReader) -> Iterator[JsonRow]:
    for recording in read_table("recordings"):
        states = convert_step_to_stage_states(recording["step"], recording["state"])
        for kind, state in states.items():
            yield {
                "recording_id": recording["id"],
                "kind": kind,
                "state": int(state),
                "reason": recording["reason"] if state == StageState.FAILED else "",
            }


def _add_sample_warnings(read_table: TableReader) -> Iterator[JsonRow]:
    for sample in read_table("samples"):
        yield sample | {"warnings": []}


def _derive_note_terms(read_table: TableReader) -> Iterator[JsonRow]:
    for note in read_table("notes"):
        yield note | {"folded_text": format_terms(extract_terms(note["text"]))}


UPGRADE_STEPS = (
    UpgradeStep(  # version 1 to 2
        new_tables=frozenset(
            {
                "recording_stages",
                "possible_matches",
                "speaker_alerts",
                "case_statistics",
                "restored_marks",
                "recording_fields",
                "lookup_keys",
                "transcripts",
                "voice_transcripts",
                "corrections",
                "redactions",
                "turn_corrections",
            }
        ),
        converters={
            "recordings": _drop_recording_step,
            "recording_stages": _derive_recording_stages,
            "samples": _add_sample_warnings,
            "notes": _derive_note_terms,
        },
    ),
)
ARCHIVE_VERSION = len(UPGRADE_STEPS) + 1


def build_upgrading_reader(read_table: TableReader, version: object) -> TableReader:
    """Wrap `read_table`, which reads an archive of `version`, in all later upgrade steps."""
    if type(version) is not int or version < 1:
        raise InvalidArgumentError(
            f"The archive is damaged: its version is {version!r:.50}, not a positive integer."
        )
    if version > ARCHIVE_VERSION:
        raise InvalidArgumentError(
            f"The archive has version {version}, and this voxskim reads versions 1 to"
            f" {ARCHIVE_VERSION}. It needs a newer voxskim."
        )
    for step in UPGRADE_STEPS[version - 1 :]:
        read_table = partial(step.read_table, read_table)
    return read_table
