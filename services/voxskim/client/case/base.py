"""The state that the methods of `CaseClient` share."""

from collections.abc import Mapping
from datetime import tzinfo
from functools import cached_property

from google.protobuf.field_mask_pb2 import FieldMask

from voxskim import v1
from voxskim.client import Client
from voxskim.formats.timestamps import load_time_zone


class CaseClientBase:
    def __init__(self, client: Client, case_id: str, settings: v1.Case | None = None) -> None:
        """Bind `client` to `case_id`. Passing `settings` saves the `GetCase` call."""
        self.client = client
        self.id = case_id
        self.name = f"cases/{case_id}"
        self._settings = settings

    @property
    def settings(self) -> v1.Case:
        """The case, fetched on first use. The methods that modify the case refresh it."""
        return self.fetch_settings() if self._settings is None else self._settings

    @property
    def has_cached_settings(self) -> bool:
        return self._settings is not None

    @cached_property
    def time_zone(self) -> tzinfo:
        return load_time_zone(self.settings.time_zone or "UTC")

    def fetch_settings(self) -> v1.Case:
        return self._cache_settings(self.client.cases.GetCase(v1.GetCaseRequest(name=self.name)))

    def build_resource_name(self, collection: str, resource_id: int | str) -> str:
        return f"{self.name}/{collection}/{resource_id}"

    def _cache_settings(self, settings: v1.Case) -> v1.Case:
        self._settings = settings
        return settings


def build_update_mask(fields: Mapping[str, object]) -> FieldMask:
    """Return a mask of the keys of `fields` whose value is not None."""
    return FieldMask(paths=[path for path, value in fields.items() if value is not None])
