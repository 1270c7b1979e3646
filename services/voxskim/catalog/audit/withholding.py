"""The audit text that only supervisors may read, because it concerns something privileged."""

import re
from pathlib import PurePath

from voxskim.catalog.audit.mentions import MentionMatcher, list_speaker_names, split_words
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.tables import AuditEntryRow, marks, recordings, speakers
from voxskim.catalog.resources import CaseRepository

_MARK_ACTIONS = ("MarkPrivileged", "UnmarkPrivileged")  # also if refused, or lifted since
_RESOURCE_IN_DETAIL_PATTERN = re.compile(r'\b((?:recordings|speakers)/\d+)["/]')


class PrivilegedTextFilter:
    """Applies the current marks, so it also covers the entries that are older than a mark."""

    def __init__(self, scope: AccessScope) -> None:
        repository, self._principal = scope.repository, scope.principal
        is_marked = speakers.c.id.in_(repository.privileged_speaker_ids_query)
        names_by_id = list_speaker_names(repository, repository.list_rows(speakers, is_marked))
        names = {name for speaker_names in names_by_id.values() for name in speaker_names}
        withheld = repository.list_rows(recordings, recordings.c.withheld)
        self._resources = {f"speakers/{speaker_id}" for speaker_id in names_by_id}
        self._resources.update(f"recordings/{recording.id}" for recording in withheld)

        calls = [recording for recording in withheld if not recording.enrollment]
        files = {file for call in calls for file in (call.file, call.second_file)}
        numbers = _list_privileged_numbers(
            repository, {number for call in calls for number in (call.caller, call.callee)}
        )
        self._matcher = MentionMatcher(
            phrases=[
                *names,
                *(word for name in names for word in split_words(name)),
                *(text for call in calls for text in (call.path, call.external_id)),
                *files,
                *(PurePath(file).stem for file in files),
                *numbers,  # which may be SIP addresses without digits
            ],
            phone_numbers=numbers,
        )

    def withhold_text(self, entry: AuditEntryRow) -> AuditEntryRow:
        # Callers know their own text. Withholding it would confirm a guessed name.
        is_foreign = entry.principal != self._principal
        if (
            entry.resource in self._resources
            or entry.action in _MARK_ACTIONS
            or (is_foreign and self._matcher.matches_text(entry.purpose))
        ):
            return entry._replace(salt="", purpose="", detail="")
        related = entry.related.split() or _RESOURCE_IN_DETAIL_PATTERN.findall(entry.detail)
        may_quote_speech = bool(self._resources) and '"says": ' in entry.detail
        if not self._resources.isdisjoint(related) or (
            is_foreign and (may_quote_speech or self._matcher.matches_detail(entry.detail))
        ):
            return entry._replace(salt="", detail="")  # the salt would allow guessing the detail
        return entry


def _list_privileged_numbers(repository: CaseRepository, withheld_numbers: set[str]) -> set[str]:
    """Return the marked numbers, and those that occur only in withheld recordings."""
    numbers = withheld_numbers - set(repository.authority.lines)
    for column in (recordings.c.caller, recordings.c.callee) if numbers else ():
        statement = repository.select(column).where(~recordings.c.withheld).distinct()
        numbers.difference_update(repository.connection.scalars(statement))
    numbers.update(repository.list_values(marks.c.phone_number))
    return set(filter(None, numbers))
