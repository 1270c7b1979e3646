"""Code shared by the pages of speakers and unknowns."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from voxskim import v1
from voxskim.console.context import PageContext
from voxskim.console.forms import Form, build_enum_validator

_TABLE_ROW_COUNT = 8
_RECENT_CALL_COUNT = 15


class SpeakerForm(Form):
    display_name: str = Field("", alias="name")
    role: Annotated[v1.Speaker.Role.ValueType, build_enum_validator(v1.Speaker.Role)] = (
        v1.Speaker.ROLE_UNSPECIFIED
    )


@dataclass(frozen=True)
class PartyActivity:
    calls: v1.SearchRecordingsResponse
    contact_edges: list[v1.ContactGraph.Edge]
    has_more_contacts: bool
    phone_number_page: v1.ListPhoneNumbersResponse

    @property
    def recent_calls(self) -> list[v1.Recording]:
        return self.calls.recordings[:_RECENT_CALL_COUNT]


def fetch_party_calls(
    context: PageContext, page_size: int, page_token: str = ""
) -> v1.SearchRecordingsResponse:
    """Fetch one page of the calls of the speaker or unknown `context.resource_name`."""
    query = v1.Query(all_of=[context.resource_name])
    calls = context.case.search_recordings(query, v1.ORDER_NEWEST).get_page(page_size, page_token)
    context.progress = calls.progress
    return calls


def fetch_party_activity(
    context: PageContext, call_count: int = _RECENT_CALL_COUNT
) -> PartyActivity:
    """Fetch the activity of the speaker or unknown `context.resource_name`."""
    case, party_name = context.case, context.resource_name
    calls = fetch_party_calls(context, call_count)
    edges = case.get_contact_edges(_TABLE_ROW_COUNT + 1, party_name)
    return PartyActivity(
        calls,
        edges[:_TABLE_ROW_COUNT],
        len(edges) > _TABLE_ROW_COUNT,
        case.list_phone_numbers(party_name).get_page(_TABLE_ROW_COUNT),
    )
