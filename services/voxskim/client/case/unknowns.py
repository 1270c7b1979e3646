"""Unknowns, and alerts."""

from collections.abc import Iterable, Iterator
from itertools import batched

from voxskim import v1
from voxskim.client import MAX_BATCH_SIZE
from voxskim.client.case.base import CaseClientBase
from voxskim.client.paging import Pager


class UnknownMethods(CaseClientBase):
    def get_unknown(self, unknown_name: str) -> v1.Unknown:
        return self.client.unknowns.GetUnknown(v1.GetUnknownRequest(name=unknown_name))

    def list_unknowns(
        self,
        order: v1.ListUnknownsRequest.Order.ValueType = v1.ListUnknownsRequest.ORDER_UNSPECIFIED,
        *,
        ignored: bool = False,
    ) -> Pager[v1.ListUnknownsResponse, v1.Unknown]:
        request = v1.ListUnknownsRequest(parent=self.name, order=order, ignored=ignored)
        return Pager(self.client.unknowns.ListUnknowns, request, lambda page: page.unknowns)

    def ignore_unknowns(
        self,
        unknown_names: Iterable[str] = (),
        *,
        max_recording_count: int = 0,
        restore: bool = False,
    ) -> list[v1.Change]:
        """Ignore `unknown_names`, or all unknowns in at most `max_recording_count` recordings.

        With `restore`, stop ignoring them instead. Return one change per `MAX_BATCH_SIZE` names.
        """
        changes = []
        for batch in list(batched(unknown_names, MAX_BATCH_SIZE, strict=False)) or [()]:
            request = v1.IgnoreUnknownsRequest(
                parent=self.name,
                names=batch,
                max_recording_count=max_recording_count,
                restore=restore,
            )
            changes.append(self.client.unknowns.IgnoreUnknowns(request))
        return changes

    def promote_unknown(
        self,
        unknown_name: str,
        display_name: str,
        role: v1.Speaker.Role.ValueType = v1.Speaker.ROLE_UNSPECIFIED,
        voice_names: Iterable[str] = (),
    ) -> v1.Change:
        """Create a speaker from `voice_names`, by default the voices of the best excerpts."""
        request = v1.PromoteUnknownRequest(
            name=unknown_name,
            speaker=v1.Speaker(display_name=display_name, role=role),
            voices=voice_names,
        )
        return self.client.unknowns.PromoteUnknown(request)

    def merge_unknowns(
        self, target_name: str, source_name: str, *, require_separate_calls: bool = False
    ) -> v1.Change:
        """Merge the unknown `source_name` into `target_name`.

        If both are heard in one recording, the change has a warning. With `require_separate_calls`
        the call fails instead, with the reason `SHARED_CALL`.
        """
        request = v1.MergeUnknownsRequest(
            name=target_name, other=source_name, require_separate_calls=require_separate_calls
        )
        return self.client.unknowns.MergeUnknowns(request)

    def split_unknown(self, unknown_name: str, voice_names: Iterable[str]) -> v1.Change:
        request = v1.SplitUnknownRequest(name=unknown_name, voices=voice_names)
        return self.client.unknowns.SplitUnknown(request)

    def suggest_merges(self, unknown_name: str = "") -> list[v1.SuggestMergesResponse.Suggestion]:
        request = v1.SuggestMergesRequest(parent=self.name, unknown=unknown_name)
        return list(self.client.unknowns.SuggestMerges(request).suggestions)

    def list_alerts(
        self, after_sequence: int = 0, *, newest_first: bool = False, speakers_only: bool = False
    ) -> Pager[v1.ListAlertsResponse, v1.Alert]:
        request = v1.ListAlertsRequest(
            parent=self.name,
            after_sequence=after_sequence,
            newest_first=newest_first,
            speakers_only=speakers_only,
        )
        return Pager(self.client.unknowns.ListAlerts, request, lambda page: page.alerts)

    def watch_alerts(self, after_sequence: int = 0) -> Iterator[v1.Alert]:
        return self.client.watch_alerts(self.name, after_sequence)
