"""The API message for a case's statistics."""

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.labels.statistics import find_statistics_row
from voxskim.catalog.resources import CaseRepository

_SEPARATION_BY_GRADE = {
    "good": v1.Adaptation.SEPARATION_GOOD,
    "fair": v1.Adaptation.SEPARATION_FAIR,
    "poor": v1.Adaptation.SEPARATION_POOR,
}


def get_adaptation_message(repository: CaseRepository) -> v1.Adaptation:
    case = repository.case
    return build_adaptation_message(repository, case.setup, case.speaker_version)


def build_adaptation_message(
    repository: CaseRepository, setup_id: int, speaker_version: int
) -> v1.Adaptation:
    """Describe the statistics of the scores with `setup_id` and `speaker_version`."""
    row = find_statistics_row(repository, speaker_version)
    if row is None or row.setup != setup_id:
        return v1.Adaptation(needs_move=not repository.unadapted_engine.is_adaptive)
    return v1.Adaptation(
        version=row.id,
        sha256=row.sha256,
        speaker_count=row.speaker_count,
        recording_count=row.recording_count,
        create_time=clock.to_proto_timestamp(row.created_at),
        separation=_SEPARATION_BY_GRADE.get(row.grade, v1.Adaptation.SEPARATION_UNSPECIFIED),
        pair_count=row.pair_count,
        confused_pair_count=row.confused_pair_count,
        stranger_naming_rate=row.stranger_naming_rate,
    )
