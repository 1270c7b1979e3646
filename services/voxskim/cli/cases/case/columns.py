"""The columns in which a case is shown."""

from datetime import UTC, datetime, timedelta

from google.protobuf.timestamp_pb2 import Timestamp

from voxskim import v1
from voxskim.cli.cases.listing import Columns
from voxskim.formats.messages import format_enum_field
from voxskim.formats.timestamps import load_time_zone


def _to_inclusive_end(case: v1.Case, end: Timestamp) -> datetime | None:
    """Return the last second before the exclusive `end`, which is on the day the user entered."""
    if not end.ByteSize():
        return None
    return (end.ToDatetime(UTC) - timedelta(seconds=1)).astimezone(
        load_time_zone(case.time_zone or "UTC")
    )


CASE_SUMMARY_COLUMNS: Columns[v1.Case] = {
    "case": lambda case: case.name.removeprefix("cases/"),
    "title": lambda case: case.display_name,
    "state": lambda case: format_enum_field(case, "state"),
    "authority": lambda case: case.authority.reference,
    "valid_until": lambda case: _to_inclusive_end(case, case.authority.expire_time),
    "legal_hold": lambda case: case.legal_hold,
    "engine": lambda case: case.setup.engine,
    "your_roles": lambda case: format_enum_field(case, "caller_roles"),
}
CASE_SETTINGS_COLUMNS: Columns[v1.Case] = {
    **CASE_SUMMARY_COLUMNS,
    "covers_from": lambda case: case.authority.period.start_time,
    "covers_to": lambda case: _to_inclusive_end(case, case.authority.period.end_time),
    "lines": lambda case: list(case.authority.lines),
    "retained_until": lambda case: _to_inclusive_end(case, case.retain_time),
    "time_zone": lambda case: case.time_zone,
    "region": lambda case: case.phone_region,
    "method": lambda case: case.setup.method,
    "transcribe": lambda case: case.transcribe,
}
