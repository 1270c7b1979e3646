"""Reading a case's stored phone numbers again, after its region changed."""

from voxskim.catalog.db.phone_lookup import PHONE_COLUMNS
from voxskim.catalog.db.tables import marks, recordings
from voxskim.catalog.labels.privilege import refresh_case_privilege
from voxskim.catalog.labels.privilege_index import index_recordings
from voxskim.catalog.resources import CaseRepository
from voxskim.formats.phone_numbers import normalize_phone_number


def apply_phone_region(repository: CaseRepository) -> None:
    """Normalize the numbers of recordings and marks. No held recording is released."""
    region = repository.case.phone_region or None
    statement = repository.select(recordings.c.id, *(recordings.c[name] for name in PHONE_COLUMNS))
    normalized_by_id = {}
    for recording_id, *numbers in repository.fetch_all(statement):
        if (normalized := [normalize_phone_number(text, region) for text in numbers]) != numbers:
            normalized_by_id[recording_id] = dict(zip(PHONE_COLUMNS, normalized, strict=True))
    repository.update_rows_by_id(recordings, normalized_by_id)
    index_recordings(repository, normalized_by_id)

    marked_numbers = set[str]()
    for mark in repository.list_rows(marks, marks.c.phone_number.is_not(None)):
        number = normalize_phone_number(mark.phone_number or "", region)
        if number in marked_numbers:
            repository.delete_rows(marks, marks.c.id == mark.id)
        else:
            repository.update_rows(marks, marks.c.id == mark.id, phone_number=number)
        marked_numbers.add(number)
    repository.update_safeguards()
    refresh_case_privilege(repository)
