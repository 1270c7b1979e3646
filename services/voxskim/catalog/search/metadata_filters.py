"""The conditions of a `v1.Query` on a recording's own columns, tags, fields and notes."""

from voxskim import v1
from voxskim.catalog.auth.requests import parse_phone_field
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.phone_lookup import build_phone_number_filter
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import recording_fields, recordings, tags
from voxskim.catalog.errors import InvalidArgumentError, validate_text
from voxskim.catalog.search.text_filter import build_text_condition


def build_metadata_conditions(scope: AccessScope, query: v1.Query) -> list[Condition]:
    """Return conditions on `recordings`. Those on the start time are in `time_filters`."""
    conditions = _build_duration_conditions(query)
    if number := parse_phone_field(query.phone_number, scope.case.phone_region, "phone_number"):
        conditions.append(build_phone_number_filter(scope.repository, number))
    if query.recordings:
        rows = scope.get_rows_by_name(recordings, query.recordings)
        conditions.append(recordings.c.id.in_([row.id for row in rows]))
    if query.states:
        conditions.append(recordings.c.state.in_(list(query.states)))
    elif not query.recordings:
        conditions.append(recordings.c.state != v1.Recording.STATE_DUPLICATE)
    conditions += [_build_field_condition(scope, field_filter) for field_filter in query.fields]
    if query.direction:
        conditions.append(recordings.c.direction == query.direction)
    if query.HasField("added_since_time"):
        conditions.append(recordings.c.created_at >= query.added_since_time.ToMicroseconds())
    for tag in query.tags:
        tagged_ids = scope.repository.select(tags.c.recording_id).where(tags.c.tag == tag.strip())
        conditions.append(recordings.c.id.in_(tagged_ids))
    if text := validate_text(query.text, "text", 1024, required=False):
        conditions.append(build_text_condition(scope, text))
    if query.HasField("listened"):
        conditions.append(recordings.c.listened == query.listened)
    if query.HasField("relevant"):
        conditions.append(recordings.c.relevant == query.relevant)
    return conditions


def _build_field_condition(scope: AccessScope, field_filter: v1.FieldFilter) -> Condition:
    name = validate_text(field_filter.name, "A field's name").casefold()
    recording_ids = scope.repository.select(recording_fields.c.recording_id).where(
        recording_fields.c.folded_name == name
    )
    if value := field_filter.value.strip().casefold():
        recording_ids = recording_ids.where(recording_fields.c.folded_value == value)
    return recordings.c.id.in_(recording_ids)


def _build_duration_conditions(query: v1.Query) -> list[Condition]:
    conditions: list[Condition] = []
    if query.HasField("min_duration_seconds"):
        conditions.append(recordings.c.duration >= query.min_duration_seconds)
    if query.HasField("max_duration_seconds"):
        if query.max_duration_seconds < query.min_duration_seconds:
            raise InvalidArgumentError(
                f"The maximum length ({query.max_duration_seconds:g} s) is below the minimum"
                f" ({query.min_duration_seconds:g} s)."
            )
        conditions.append(recordings.c.duration <= query.max_duration_seconds)
    # A recording that is not decoded has duration 0 and no channels.
    return [*conditions, recordings.c.channels > 0] if conditions else []
