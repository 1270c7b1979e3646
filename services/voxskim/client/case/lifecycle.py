"""A case's settings, lifecycle and grants."""

from collections.abc import Iterable, Iterator

from google.protobuf.timestamp_pb2 import Timestamp

from voxskim import v1
from voxskim.client.case.base import CaseClientBase, build_update_mask
from voxskim.client.files import UploadSource
from voxskim.client.paging import Pager


class LifecycleMethods(CaseClientBase):
    def create_case(self, settings: v1.Case, grants: Iterable[v1.Grant] = ()) -> v1.Case:
        request = v1.CreateCaseRequest(case_id=self.id, case=settings, grants=grants)
        return self._cache_settings(self.client.cases.CreateCase(request))

    def import_case(
        self, archive: UploadSource, grants: Iterable[v1.Grant] = (), erasure_override: str = ""
    ) -> v1.Case:
        """`erasure_override` is the justification for importing what was erased here."""
        settings = self.client.import_case(
            self.id, archive, grants, erasure_override=erasure_override
        )
        return self._cache_settings(settings)

    def export_case(self) -> Iterator[v1.Chunk]:
        return self.client.cases.ExportCase(v1.ExportCaseRequest(name=self.name))

    def update_case(
        self,
        *,
        display_name: str | None = None,
        retain_time: Timestamp | None = None,
        clear_retain_time: bool = False,
        legal_hold: bool | None = None,
        phone_region: str | None = None,
        transcribe: bool | None = None,
    ) -> v1.Case:
        """Update the fields that are not None. `clear_retain_time` ends automatic erasure."""
        case = v1.Case(
            name=self.name,
            display_name=display_name or "",
            retain_time=retain_time,
            legal_hold=bool(legal_hold),
            phone_region=phone_region or "",
            transcribe=bool(transcribe),
        )
        update_mask = build_update_mask(
            {
                "display_name": display_name,
                "retain_time": clear_retain_time or retain_time,
                "legal_hold": legal_hold,
                "phone_region": phone_region,
                "transcribe": transcribe,
            }
        )
        request = v1.UpdateCaseRequest(case=case, update_mask=update_mask)
        return self._cache_settings(self.client.cases.UpdateCase(request))

    def extend_case(self, authority: v1.Authority) -> v1.Case:
        request = v1.ExtendCaseRequest(name=self.name, authority=authority)
        return self._cache_settings(self.client.cases.ExtendCase(request))

    def close_case(self) -> v1.Case:
        request = v1.CloseCaseRequest(name=self.name)
        return self._cache_settings(self.client.cases.CloseCase(request))

    def erase_case(self) -> v1.Case:
        request = v1.EraseCaseRequest(name=self.name)
        return self._cache_settings(self.client.cases.EraseCase(request))

    def retrain_case(self) -> v1.Case:
        request = v1.RetrainCaseRequest(name=self.name)
        return self._cache_settings(self.client.cases.RetrainCase(request))

    def move_case(self, *, engine: str = "", method: str = "", fitted: bytes = b"") -> v1.Case:
        """Move the case to another `engine`, `method` or `fitted` parameter file."""
        request = v1.MoveCaseRequest(name=self.name, engine=engine, method=method, fitted=fitted)
        return self._cache_settings(self.client.cases.MoveCase(request))

    def list_grants(self) -> Pager[v1.ListGrantsResponse, v1.Grant]:
        request = v1.ListGrantsRequest(parent=self.name)
        return Pager(self.client.cases.ListGrants, request, lambda page: page.grants)

    def set_grant(self, principal: str, roles: Iterable[v1.Role.ValueType]) -> v1.Grant:
        """Replace the roles of `principal` with `roles`."""
        grant = v1.Grant(principal=principal, roles=sorted(roles))
        return self.client.cases.SetGrant(v1.SetGrantRequest(parent=self.name, grant=grant))
