"""Erasing a case. `retention.purge` deletes its content after the commit."""

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.db.tables import cases, jobs, tombstones, trails
from voxskim.catalog.resources import CaseRepository, schedule_object_deletion
from voxskim.catalog.retention.erasure import ERASURE_DELAYS_SECONDS


def erase_case_data(repository: CaseRepository) -> None:
    repository.update_case(
        state=v1.Case.STATE_ERASED,
        name=None,
        display_name="",
        authority=b"",
        retain_until=0,
        time_zone="UTC",
        phone_region="",
    )
    repository.delete_rows(jobs)
    repository.delete_rows(tombstones)
    repository.insert_rows(tombstones, [{"kind": cases.name, "subject_id": 0}])
    repository.update_rows(trails, keeps_text=False)
    uid = repository.case.uid
    for prefix in (keys.build_case_prefix(uid), keys.build_inbox_prefix(uid)):
        schedule_object_deletion(repository.connection, prefix, *ERASURE_DELAYS_SECONDS)
