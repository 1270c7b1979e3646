"""The schema. A case's rows are numbered within the case, and no number is used twice."""

from voxskim.catalog.db.tables.builders import metadata
from voxskim.catalog.db.tables.case_tables import (
    audit_entries,
    cases,
    counters,
    grants,
    marks,
    setups,
    tombstones,
    trails,
)
from voxskim.catalog.db.tables.job_tables import JobState, jobs, sweeps
from voxskim.catalog.db.tables.recording_tables import (
    ENROLLMENT_COUNTER,
    ENROLLMENT_ID_OFFSET,
    ProcessingStep,
    contacts,
    groups,
    notes,
    recordings,
    tags,
    voiceprints,
    voices,
)
from voxskim.catalog.db.tables.speaker_tables import (
    changes,
    decisions,
    lockouts,
    samples,
    scores,
    speakers,
    thresholds,
    utterances,
)

__all__ = [
    "CASE_CONTENT_TABLES",
    "ENROLLMENT_COUNTER",
    "ENROLLMENT_ID_OFFSET",
    "JobState",
    "ProcessingStep",
    "audit_entries",
    "cases",
    "changes",
    "contacts",
    "counters",
    "decisions",
    "grants",
    "groups",
    "jobs",
    "lockouts",
    "marks",
    "metadata",
    "notes",
    "recordings",
    "samples",
    "scores",
    "setups",
    "speakers",
    "sweeps",
    "tags",
    "thresholds",
    "tombstones",
    "trails",
    "utterances",
    "voiceprints",
    "voices",
]

CASE_CONTENT_TABLES = [
    *(counters, setups, recordings, tags, notes, speakers, groups, voices, voiceprints),
    *(contacts, scores, decisions, samples, changes, marks, lockouts, utterances, thresholds),
]
"""What a case holds, parents first."""
