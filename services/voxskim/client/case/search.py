"""Searches, exports and statistics. A party is a speaker or an unknown."""

from collections.abc import Iterator

from voxskim import v1
from voxskim.client.case.base import CaseClientBase
from voxskim.client.paging import Pager


def parse_field_filter(text: str) -> v1.FieldFilter:
    """Parse NAME=VALUE, or NAME for any value."""
    name, _, value = text.partition("=")
    return v1.FieldFilter(name=name, value=value)


class SearchMethods(CaseClientBase):
    def search_recordings(
        self, query: v1.Query, order: v1.Order.ValueType = v1.ORDER_OLDEST
    ) -> Pager[v1.SearchRecordingsResponse, v1.Recording]:
        request = v1.SearchRecordingsRequest(parent=self.name, query=query, order=order)
        return Pager(self.client.search.SearchRecordings, request, lambda page: page.recordings)

    def count_privileged(self, query: v1.Query) -> int:
        """Return how many matches of `query` are privileged. Only supervisors see any."""
        return self.search_recordings(query).get_page(1).privileged_count

    def list_failed_recordings(self) -> Pager[v1.SearchRecordingsResponse, v1.Recording]:
        return self.search_recordings(v1.Query(states=[v1.Recording.STATE_FAILED]))

    def export_results(
        self,
        query: v1.Query,
        order: v1.Order.ValueType,
        export_format: v1.ExportResultsRequest.Format.ValueType,
        limit: int | None = None,
        include_privileged: bool = False,
    ) -> Iterator[v1.Chunk]:
        request = v1.ExportResultsRequest(
            parent=self.name,
            query=query,
            order=order,
            format=export_format,
            limit=limit or 0,
            include_privileged=include_privileged,
        )
        return self.client.search.ExportResults(request)

    def get_progress(self) -> v1.Progress:
        return self.client.search.GetProgress(v1.GetProgressRequest(name=self.name))

    def get_overview(self) -> v1.Overview:
        return self.client.search.GetOverview(v1.GetOverviewRequest(name=self.name))

    def get_contact_edges(
        self, edge_count: int, party_name: str = "", period: v1.Period | None = None
    ) -> list[v1.ContactGraph.Edge]:
        """Return the `edge_count` pairs of parties that share the most recordings."""
        request = v1.GetContactGraphRequest(
            name=self.name, party=party_name, period=period, edge_count=edge_count
        )
        return list(self.client.search.GetContactGraph(request).edges)

    def export_contacts(
        self,
        party_name: str = "",
        period: v1.Period | None = None,
        *,
        include_privileged: bool = False,
    ) -> Iterator[v1.Chunk]:
        """Stream every pair of parties as GraphML, with the dates and recordings of its calls."""
        request = v1.ExportContactsRequest(
            name=self.name, party=party_name, period=period, include_privileged=include_privileged
        )
        return self.client.search.ExportContacts(request)

    def list_phone_numbers(
        self, party_name: str
    ) -> Pager[v1.ListPhoneNumbersResponse, v1.ListPhoneNumbersResponse.Use]:
        request = v1.ListPhoneNumbersRequest(parent=party_name)
        return Pager(self.client.search.ListPhoneNumbers, request, lambda page: page.phone_numbers)
