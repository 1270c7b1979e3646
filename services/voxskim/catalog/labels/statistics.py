"""The statistics that adapt a case's scores to its people and lines.

They are a function of the speakers' models and of the recordings with the lowest digests, so the
order of arrival does not matter. The Nth recording enters that sample with a probability of
`MAX_ADAPTATION_RECORDINGS` / N. The case is rescored only if that changes the statistics.
"""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TypedDict, cast

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import clock, keys
from voxskim.catalog.db.blobs import deserialize_voiceprint
from voxskim.catalog.db.tables import (
    JobState,
    RecordingRow,
    StatisticsRow,
    case_statistics,
    jobs,
    marks,
    recordings,
    speakers,
    thresholds,
    voiceprints,
)
from voxskim.catalog.jobs import backlog
from voxskim.catalog.jobs.kind_names import ANALYZE, DECODE, DESCRIBE, RESCORE, SCORE
from voxskim.catalog.resources import CaseRepository
from voxskim.speech.scoring.separation import measure_separation
from voxskim.speech.scoring.statistics import MAX_ADAPTATION_RECORDINGS, compute_case_statistics
from voxskim.speech.voice import Voiceprint

_KEY_TOKEN_BYTES = 12
_NO_VOICE_ID = 0
_REPLACED_RETENTION_SECONDS = 600  # for the jobs and RPCs that have already received the key
_HAS_OBJECT = case_statistics.c.key.is_not(None)


class _Sources(TypedDict):
    """The inputs of one version, in `case_statistics.sources`."""

    models: dict[str, str]  # SHA-256 by speaker id
    recordings: list[int]
    voices: list[int]
    max_digest: str  # empty unless the sample is full and no refresh is deferred
    excluded: list[int]  # see `exclude_released_recordings`


def refresh_case_statistics(
    repository: CaseRepository, may_defer: bool = False, finished_recording_id: int = 0
) -> None:
    """Replace the statistics and enqueue rescoring, if their inputs have changed.

    With `may_defer`, new recordings alone replace them only once the sample has doubled, or no
    recording is pending but `finished_recording_id`. It must be False after voices were withheld
    or erased.
    """
    current = _find_current_row(repository)
    if not current:
        _retire_statistics(repository)  # of the previous setup
        if not repository.unadapted_engine.is_adaptive:
            return
    previous = _get_sources(current)
    sources = _select_sources(repository, previous["excluded"])
    if (sources["models"], sources["voices"]) == (previous["models"], previous["voices"]):
        if current and sources != previous:
            _store_sources(repository, sources)
    elif (
        may_defer
        and sources["models"] == previous["models"]
        and len(sources["recordings"]) < 2 * len(previous["recordings"])
        and _has_pending_recordings(repository, finished_recording_id)
    ):
        if previous["max_digest"]:
            _store_sources(repository, previous | {"max_digest": ""})
    else:
        _install_statistics(repository, sources)


def offer_recording(repository: CaseRepository, recording: RecordingRow) -> None:
    """Refresh the statistics after `recording` was analyzed or scored, unless it cannot matter."""
    max_digest = _get_sources(_find_current_row(repository))["max_digest"]
    if not max_digest or recording.sha256 <= max_digest:
        refresh_case_statistics(repository, may_defer=True, finished_recording_id=recording.id)


def enqueue_statistics_refresh(repository: CaseRepository) -> None:
    """The preparation of any rescore job refreshes the statistics, so one block is enough."""
    if repository.unadapted_engine.is_adaptive:
        backlog.enqueue_job(repository, RESCORE)


def uses_recordings(repository: CaseRepository, recording_ids: Collection[int]) -> bool:
    source_ids = _get_sources(_find_current_row(repository))["recordings"]
    return not set(source_ids).isdisjoint(recording_ids)


def invalidate_recording_statistics(repository: CaseRepository, recording_id: int) -> None:
    """Make the next refresh compute the statistics again, if they have the recording's voices.

    A voice keeps its id when its turns change, so the sources alone would not show the change.
    """
    if uses_recordings(repository, [recording_id]):
        sources = _get_sources(_find_current_row(repository))
        _store_sources(repository, sources | {"voices": [_NO_VOICE_ID], "max_digest": ""})


@contextmanager
def exclude_released_recordings(repository: CaseRepository) -> Iterator[None]:
    """Keep the recordings that the body releases out of the statistics, while a speaker is marked.

    Their return could raise their scores and withhold them again, so rescoring would never end.
    """
    if not (has_privileged_speakers(repository) and (current := _find_current_row(repository))):
        yield
        return
    is_withheld = recordings.c.withheld == sa.true()
    excluded_ids = set(_get_sources(current)["excluded"])
    withheld_ids = set(repository.list_values(recordings.c.id, is_withheld))
    _store_excluded_ids(repository, excluded_ids | withheld_ids)  # the body may replace the row
    yield
    released_ids = withheld_ids.difference(repository.list_values(recordings.c.id, is_withheld))
    _store_excluded_ids(repository, excluded_ids | released_ids)


def _store_excluded_ids(repository: CaseRepository, recording_ids: set[int]) -> None:
    sources = _get_sources(_find_current_row(repository))
    _store_sources(repository, sources | {"excluded": sorted(recording_ids)})


def _store_sources(repository: CaseRepository, sources: _Sources) -> None:
    repository.update_rows(case_statistics, _HAS_OBJECT, sources=sources)


def replace_missing_statistics(repository: CaseRepository) -> None:
    """Recompute the statistics if a restored database names an object that was since deleted."""
    key = repository.statistics_key
    if key and not repository.store.get_size(repository.build_object_key(key)):
        _retire_statistics(repository)
        _install_statistics(repository, _select_sources(repository, []))


def find_statistics_row(repository: CaseRepository, speaker_version: int) -> StatisticsRow | None:
    """Return the statistics that were in force at `speaker_version`."""
    statement = repository.select(case_statistics).order_by(case_statistics.c.id.desc()).limit(1)
    statement = statement.where(case_statistics.c.speaker_version <= speaker_version)
    return next(iter(repository.fetch_rows(statement, StatisticsRow)), None)


def has_privileged_speakers(repository: CaseRepository) -> bool:
    return repository.has_rows(marks, marks.c.speaker_id.is_not(None))


def _find_current_row(repository: CaseRepository) -> StatisticsRow | None:
    is_current_setup = case_statistics.c.setup == repository.case.setup
    return repository.find_row(case_statistics, _HAS_OBJECT, is_current_setup)


def _get_sources(row: StatisticsRow | None) -> _Sources:
    empty = _Sources(models={}, recordings=[], voices=[], max_digest="", excluded=[])
    return cast(_Sources, empty | row.sources) if row else empty


def _select_sources(repository: CaseRepository, excluded_ids: list[int]) -> _Sources:
    statement = repository.select(speakers.c.id, speakers.c.model_sha256).where(
        speakers.c.model_version > 0,
        speakers.c.model_key.is_not(None),
        speakers.c.id.not_in(repository.privileged_speaker_ids_query),
    )
    models = {str(speaker_id): sha256 for speaker_id, sha256 in repository.fetch_all(statement)}
    if not (awaits_privilege_check := has_privileged_speakers(repository)):
        excluded_ids = []
    digests = _select_recordings(repository, excluded_ids, awaits_privilege_check)
    recording_ids = list(digests)
    voice_ids = repository.list_values(
        voiceprints.c.voice_id, voiceprints.c.recording_id.in_(recording_ids)
    )
    return _Sources(
        models=models,
        recordings=recording_ids,
        voices=sorted(voice_ids),
        max_digest=max(digests.values()) if len(digests) == MAX_ADAPTATION_RECORDINGS else "",
        excluded=excluded_ids,
    )


def _select_recordings(
    repository: CaseRepository, excluded_ids: Sequence[int], only_scored: bool
) -> dict[int, str]:
    """Return the lowest digests, by the id of one recording that has each.

    Until a recording is scored, it may contain a privileged speaker: hence `only_scored`.
    """
    own_voiceprints = repository.select(voiceprints.c.voice_id).where(
        voiceprints.c.recording_id == recordings.c.id
    )
    statement = repository.select(sa.func.min(recordings.c.id), recordings.c.sha256).where(
        ~recordings.c.withheld,
        recordings.c.state != v1.Recording.STATE_HELD,
        recordings.c.id.not_in(sa.bindparam("excluded", excluded_ids, literal_execute=True)),
        own_voiceprints.exists(),
    )
    if only_scored:
        statement = statement.where(recordings.c.scored_setup > 0)
    statement = statement.group_by(recordings.c.sha256).order_by(recordings.c.sha256)
    return dict(repository.fetch_all(statement.limit(MAX_ADAPTATION_RECORDINGS)))


def _has_pending_recordings(repository: CaseRepository, ignored_recording_id: int) -> bool:
    """Whether a job will still call `offer_recording`, or enqueue a refresh if it fails."""
    kinds = [DECODE, ANALYZE, DESCRIBE, *([SCORE] if has_privileged_speakers(repository) else [])]
    return repository.has_rows(
        jobs,
        jobs.c.kind.in_(kinds),
        jobs.c.state != JobState.FAILED,
        jobs.c.recording_id != ignored_recording_id,
    )


def _install_statistics(repository: CaseRepository, sources: _Sources) -> None:
    speaker_voiceprints, recording_voiceprints = _load_voiceprints(repository, sources)
    engine = repository.unadapted_engine
    statistics = compute_case_statistics(speaker_voiceprints, recording_voiceprints, engine.backend)
    separation = measure_separation(
        speaker_voiceprints, recording_voiceprints, engine.adapt_to_case(statistics)
    )
    content = statistics.to_bytes()
    values = {
        "sha256": hashlib.sha256(content).hexdigest(),
        "sources": sources,
        "speaker_count": len(speaker_voiceprints),
        "recording_count": len(recording_voiceprints),
        "pair_count": separation.pair_count if separation else 0,
        "confused_pair_count": separation.confused_pair_count if separation else 0,
        "stranger_naming_rate": separation.stranger_naming_rate if separation else 0,
        "grade": separation.grade if separation else "",
    }
    is_unchanged = _HAS_OBJECT & (case_statistics.c.sha256 == values["sha256"])
    if repository.update_rows(case_statistics, is_unchanged, **values):
        return  # no score changes, as after another call between known people
    key = keys.STATISTICS_PREFIX + secrets.token_hex(_KEY_TOKEN_BYTES)
    repository.store.put(repository.build_object_key(key), content)
    _retire_statistics(repository)
    repository.insert_with_next_id(
        case_statistics,
        setup=repository.case.setup,
        speaker_version=backlog.enqueue_case_rescore(repository),  # also resets `statistics_key`
        key=key,
        created_at=clock.get_current_time_us(),
        **values,
    )
    repository.delete_rows(thresholds)  # they were derived from LLRs


def _retire_statistics(repository: CaseRepository) -> None:
    """Delete the object and the sources. The row stays, for the provenance of its scores."""
    for key in repository.list_values(case_statistics.c.key, _HAS_OBJECT):
        repository.schedule_deletion(key, _REPLACED_RETENTION_SECONDS)
        repository.update_rows(case_statistics, case_statistics.c.key == key, key=None, sources={})


def _load_voiceprints(
    repository: CaseRepository, sources: _Sources
) -> tuple[list[Voiceprint], list[list[Voiceprint]]]:
    """Return the voiceprints of the speakers, and those of each recording."""
    statement = repository.select(speakers.c.id, speakers.c.voiceprint).order_by(speakers.c.id)
    speaker_voiceprints = [
        deserialize_voiceprint(blob)
        for speaker_id, blob in repository.fetch_all(statement)
        if str(speaker_id) in sources["models"]
    ]
    voiceprints_by_recording = defaultdict[int, list[Voiceprint]](list)
    is_source = voiceprints.c.recording_id.in_(sources["recordings"])
    for row in repository.list_rows(voiceprints, is_source):
        voiceprints_by_recording[row.recording_id].append(deserialize_voiceprint(row.voiceprint))
    return speaker_voiceprints, [voiceprints_by_recording[id_] for id_ in sources["recordings"]]
