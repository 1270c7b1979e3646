"""Labels, and their encoding in one integer column.

The column holds a speaker's id, the negated number of an unknown, or 0 for no label. A speaker's
label can therefore be compared with a column of speaker ids directly.
"""

from dataclasses import dataclass

import sqlalchemy as sa

ENCODED_NO_LABEL = 0


@dataclass(frozen=True, slots=True)
class SpeakerLabel:
    speaker_id: int


@dataclass(frozen=True, slots=True)
class UnknownLabel:
    number: int


type Label = SpeakerLabel | UnknownLabel


def encode_label(label: Label | None) -> int:
    if label is None:
        return ENCODED_NO_LABEL
    return label.speaker_id if isinstance(label, SpeakerLabel) else -label.number


def decode_label(encoded_label: int) -> Label | None:
    if encoded_label == ENCODED_NO_LABEL:
        return None
    return SpeakerLabel(encoded_label) if encoded_label > 0 else UnknownLabel(-encoded_label)


def build_label_filter(column: sa.ColumnElement[int], *labels: Label) -> sa.ColumnElement[bool]:
    """Return the condition that the label in `column` is one of `labels`."""
    if len(labels) == 1:
        return column == encode_label(labels[0])
    return column.in_([encode_label(label) for label in labels])


def build_unknown_filter(column: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """Return the condition that the label in `column` is an unknown."""
    return column < ENCODED_NO_LABEL


def build_unknown_number(label_column: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    """Return the SQL expression for the number of the unknown in `label_column`."""
    return -label_column


def build_unknown_label(number_column: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    """Return the SQL expression for the encoded label of the unknown in `number_column`."""
    return -number_column
