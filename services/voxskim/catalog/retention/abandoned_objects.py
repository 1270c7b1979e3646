"""Deleting by age the objects that no row refers to: unclaimed inbox objects and upload parts."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from voxskim.catalog import clock, keys
from voxskim.catalog.audit.chain import append_system_audit_entry
from voxskim.catalog.db.tables import cases
from voxskim.catalog.resources import CaseRepository, CatalogResources

_INBOX_PREFIX = "inbox/"
_MAX_UPLOAD_AGE = timedelta(days=1)


def delete_unclaimed_inbox_objects(resources: CatalogResources, max_age: timedelta) -> None:
    """A legal hold exempts a case's inbox. The case's trail records how many objects went."""
    with resources.database.begin_read() as connection:
        exempt_uids = connection.scalars(sa.select(cases.c.uid).where(cases.c.legal_hold)).all()
    deleted_keys = resources.store.delete_older_objects(
        _INBOX_PREFIX, _get_cutoff_time(max_age), tuple(map(keys.build_inbox_prefix, exempt_uids))
    )
    uids = [key.split("/")[1] for key in deleted_keys]

    def record_deletion(repository: CaseRepository) -> None:
        object_count = uids.count(repository.case.uid)
        append_system_audit_entry(repository, "SweepInbox", f"objects/{object_count}")

    if uids:
        resources.apply_to_matching_cases(cases.c.uid.in_(set(uids)), record_deletion)


def abort_stale_uploads(resources: CatalogResources) -> None:
    resources.store.abort_uploads(("cases/", _INBOX_PREFIX), _get_cutoff_time(_MAX_UPLOAD_AGE))


def _get_cutoff_time(max_age: timedelta) -> datetime:
    now_seconds = clock.get_current_time_us() / clock.MICROSECONDS_PER_SECOND
    return datetime.fromtimestamp(max(now_seconds - max_age.total_seconds(), 0), UTC)
