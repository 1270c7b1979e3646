"""Naming, in a call's audit entry, the labels that it changes as a whole."""

from collections.abc import Iterable

from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.label_encoding import Label, SpeakerLabel, encode_label
from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import voices


def add_label_audit_resources(scope: AccessScope, labels: Iterable[Label]) -> None:
    """Name each of `labels`, and the recordings that have it now."""
    labels = list(labels)
    for label in labels:
        if isinstance(label, SpeakerLabel):
            scope.add_audit_resources("speakers", [label.speaker_id])
        else:
            scope.add_audit_resources("unknowns", [label.number])
    for batch in batch_ids(map(encode_label, labels)):
        has_label = voices.c.label.in_(batch)
        scope.add_audit_resources(
            "recordings", scope.repository.list_values(voices.c.recording_id, has_label)
        )
