"""API messages for a case and its progress."""

from collections import Counter
from collections.abc import Set

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.auth.policy import READER_ROLES
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clock import to_proto_timestamp
from voxskim.catalog.db.rows import CaseReader
from voxskim.catalog.db.tables import JobState, jobs, recordings, setups, speakers
from voxskim.catalog.jobs.kind_names import ENROLL, RESCORE
from voxskim.catalog.names import ResourceNames
from voxskim.catalog.recordings.messages import build_setup_message
from voxskim.catalog.resources import get_effective_case_state

_UNLABELLED_STATES = v1.Recording.STATE_PENDING, v1.Recording.STATE_HELD, v1.Recording.STATE_FAILED


def build_case_message(reader: CaseReader, caller_roles: Set[int]) -> v1.Case:
    case = reader.case
    message = v1.Case(
        name=ResourceNames(case).case_name,
        uid=case.uid,
        display_name=case.display_name,
        state=get_effective_case_state(case),
        time_zone=case.time_zone,
        phone_region=case.phone_region,
        retain_time=to_proto_timestamp(case.retain_until),
        legal_hold=case.legal_hold,
        transcribe=case.transcribe,
        create_time=to_proto_timestamp(case.created_at),
        caller_roles=sorted(map(v1.Role.ValueType, caller_roles)),
    )
    if case.state != v1.Case.STATE_ERASED:
        message.inbox_prefix = keys.build_inbox_prefix(case.uid)
        setup = reader.get_row(setups, case.setup)
        message.setup.CopyFrom(build_setup_message(setup))
        message.scores_outdated = not setup.is_adaptive
        message.authority.ParseFromString(case.authority)
        if caller_roles.isdisjoint(READER_ROLES):
            message.authority.ClearField("lines")
    return message


def get_case_progress(scope: AccessScope) -> v1.Progress:
    statement = (
        scope.select(recordings.c.state, sa.func.count())
        .where(recordings.c.state.in_(_UNLABELLED_STATES), ~recordings.c.enrollment)
        .group_by(recordings.c.state)
    )
    counts_by_state = Counter({row[0]: row[1] for row in scope.fetch_all(statement)})
    repository, has_failed = scope.repository, jobs.c.state == JobState.FAILED
    job_kinds = repository.resources.job_kinds.values()
    is_required = jobs.c.kind.not_in([kind.name for kind in job_kinds if kind.is_optional])
    job_ids, speaker_ids = repository.select(jobs.c.id), repository.select(speakers.c.id)
    failed_jobs = job_ids.where(jobs.c.kind.in_([ENROLL, RESCORE]), has_failed)
    [(is_training, is_rescoring, has_required_job, failed_job_count)] = repository.fetch_all(
        sa.select(
            speaker_ids.where(speakers.c.state == v1.Speaker.STATE_TRAINING).exists(),
            job_ids.where(jobs.c.kind == RESCORE, ~has_failed).exists(),
            job_ids.where(~has_failed, is_required).exists(),
            failed_jobs.with_only_columns(sa.func.count()).scalar_subquery(),
        )
    )
    return v1.Progress(
        pending_count=counts_by_state[v1.Recording.STATE_PENDING],
        held_count=counts_by_state[v1.Recording.STATE_HELD],
        failed_count=counts_by_state[v1.Recording.STATE_FAILED],
        relabelling=repository.is_open and (is_training or is_rescoring),
        idle=not (repository.is_open and has_required_job),
        failed_job_count=failed_job_count,
    )
