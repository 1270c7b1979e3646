"""Row visibility. Only this module applies case, role and privilege to queries."""

from collections.abc import Iterable, Set
from functools import cached_property
from itertools import compress

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.db.label_encoding import Label, SpeakerLabel, UnknownLabel, build_label_filter
from voxskim.catalog.db.rows import CaseReader, Condition, Select, batch_ids
from voxskim.catalog.db.tables import GroupRow, RecordingRow, groups, recordings, speakers, voices
from voxskim.catalog.db.typed_table import TypedTable
from voxskim.catalog.errors import FailedPreconditionError, NotFoundError
from voxskim.catalog.names import ResourceNames
from voxskim.catalog.resources import CaseRepository


class AccessScope(CaseReader):
    """A case as one caller may see it. Withheld rows appear not to exist."""

    def __init__(
        self,
        repository: CaseRepository,
        principal: str,
        roles: Set[int],
        omit_privileged: bool = False,
    ) -> None:
        super().__init__(repository.connection, repository.case)
        self.repository = repository
        self.principal = principal
        self.roles = roles
        self.is_supervisor = v1.ROLE_SUPERVISOR in roles
        self.hides_privileged = omit_privileged or not self.is_supervisor
        self.resource_names = ResourceNames(repository.case)
        self.created_resource = ""  # set by a call that creates one, for its audit entry
        self.touched_resources: set[str] = set()

    def add_audit_resources(self, collection: str, resource_ids: Iterable[int]) -> None:
        """Name resources in the call's audit entry that neither request nor response names."""
        self.touched_resources.update(f"{collection}/{resource_id}" for resource_id in resource_ids)

    def build_row_filter(self, table: sa.FromClause) -> Condition:
        is_visible = super().build_row_filter(table)
        if not self.hides_privileged:
            return is_visible
        if table.is_derived_from(recordings):
            return is_visible & ~table.c.withheld
        if table.is_derived_from(speakers):
            return is_visible & table.c.id.not_in(self.repository.privileged_speaker_ids_query)
        if "speaker_id" in table.c:
            is_visible &= table.c.speaker_id.not_in(self.repository.privileged_speaker_ids_query)
        if "recording_id" in table.c:
            return sa.and_(
                is_visible, *map(table.c.recording_id.not_in, self._hidden_recording_queries)
            )
        return is_visible

    @cached_property
    def _hidden_recording_queries(self) -> list[Select]:
        """Subqueries for the ids of withheld and of held recordings. Most cases need neither."""
        is_withheld = recordings.c.withheld == sa.true()
        is_held = recordings.c.state == v1.Recording.STATE_HELD
        conditions = [is_withheld] if self.is_supervisor else [is_withheld, is_held]
        recording_ids = self.repository.select(recordings.c.id).correlate(None)
        queries = [recording_ids.where(condition) for condition in conditions]
        [has_rows] = self.fetch_all(sa.select(*(query.exists() for query in queries)))
        return list(compress(queries, has_rows))

    def invalidate_cache(self) -> None:
        """Make this transaction's changes to the case and to visibility take effect."""
        self.case = self.repository.case
        self.__dict__.pop("_hidden_recording_queries", None)

    def get_row_by_name[RowT](self, table: TypedTable[RowT], name: str) -> RowT:
        row_id = self.resource_names.parse_id(name, table.name)
        return self.require_row(self.find_row(table, table.c.id == row_id), name)

    def get_rows_by_name[RowT](self, table: TypedTable[RowT], names: Iterable[str]) -> list[RowT]:
        """Return the rows in the order of `names`, without duplicates."""
        names_by_id = {self.resource_names.parse_id(name, table.name): name for name in names}
        rows = self.index_rows_by_id(table, list(names_by_id))
        return [self.require_row(rows.get(row_id), name) for row_id, name in names_by_id.items()]

    def require_row[RowT](self, row: RowT | None, name: str) -> RowT:
        """Return `row`. If it is None, raise `NotFoundError` for the resource `name`."""
        if row is None:
            raise _build_not_found_error(name)
        return row

    def require_visible_voices(self, voice_ids: Iterable[int], name: str) -> None:
        """Raise `NotFoundError` for the resource `name` if one of `voice_ids` is hidden."""
        for batch in batch_ids(voice_ids):
            in_batch = voices.c.id.in_(batch)
            if self.count_rows(voices, in_batch) < self.repository.count_rows(voices, in_batch):
                raise _build_not_found_error(name)

    def get_unknown_group(self, name: str) -> GroupRow:
        """Return an unknown's group. The unknown exists while a visible voice has its label."""
        label = UnknownLabel(self.resource_names.parse_id(name, "unknowns"))
        if not self.has_rows(voices, build_label_filter(voices.c.label, label)):
            raise _build_not_found_error(name)
        return self.require_row(self.find_row(groups, groups.c.number == label.number), name)

    def resolve_label(self, name: str) -> Label:
        """Return the label for the resource name of a speaker or an unknown."""
        if "/unknowns/" in name.removeprefix(self.resource_names.case_name):
            return self.get_unknown_group(name).label
        return SpeakerLabel(self.get_row_by_name(speakers, name).id)

    def build_playable_filter(self) -> Condition | None:
        """Return the condition that a recording is scored against every privileged speaker.

        Return None if the caller needs no such condition.
        """
        if self.is_supervisor:
            return None
        is_privileged = speakers.c.id.in_(self.repository.privileged_speaker_ids_query)
        if not (rows := self.repository.list_rows(speakers, is_privileged)):
            return None
        if any(row.state == v1.Speaker.STATE_TRAINING and row.model_key is None for row in rows):
            return sa.false()
        newest_version = max(row.model_version for row in rows)
        return (recordings.c.scored_setup > 0) & (recordings.c.scored_version >= newest_version)

    def get_playable_recording(self, name: str) -> RecordingRow:
        """Return a recording whose audio the caller may access."""
        recording = self.get_row_by_name(recordings, name)
        if self.is_supervisor:
            return recording
        if recording.state == v1.Recording.STATE_HELD:
            raise FailedPreconditionError(
                "The recording is held, so only a supervisor may hear it.", "HELD"
            )
        is_playable = self.build_playable_filter()
        if is_playable is not None and not (
            recording.enrollment
            or self.has_rows(recordings, recordings.c.id == recording.id, is_playable)
        ):
            raise FailedPreconditionError(
                "Until its labels are up to date, only a supervisor may hear it.", "NOT_READY"
            )
        return recording


def _build_not_found_error(name: str) -> NotFoundError:
    collection, resource_id = name.split("/")[-2:]
    return NotFoundError(f"The case has no {collection.removesuffix('s')} {resource_id}.")
