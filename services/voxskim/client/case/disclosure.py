"""Bundles, annotation files and redactions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Literal
from zipfile import ZipFile

from voxskim import v1
from voxskim.client.case.base import CaseClientBase
from voxskim.client.paging import Pager

type AnnotationFormat = Literal["textgrid", "eaf", "vtt"]


class DisclosureMethods(CaseClientBase):
    def export_bundle(
        self,
        query: v1.Query,
        order: v1.Order.ValueType = v1.ORDER_OLDEST,
        limit: int | None = None,
        *,
        include_notes: bool = False,
        include_privileged: bool = False,
    ) -> Iterator[v1.Chunk]:
        """Stream a ZIP archive of the recordings that match `query`. `client.save` writes it."""
        request = v1.ExportBundleRequest(
            parent=self.name,
            query=query,
            order=order,
            limit=limit or 0,
            include_notes=include_notes,
            include_privileged=include_privileged,
        )
        return self.client.disclosure.ExportBundle(request)

    def export_annotations(
        self,
        query: v1.Query,
        file_format: AnnotationFormat,
        order: v1.Order.ValueType = v1.ORDER_OLDEST,
        limit: int | None = None,
        *,
        include_privileged: bool = False,
    ) -> Iterator[v1.Chunk]:
        """Stream a ZIP archive with one file for each labelled recording that matches `query`."""
        request = v1.ExportAnnotationsRequest(
            parent=self.name,
            query=query,
            order=order,
            limit=limit or 0,
            include_privileged=include_privileged,
            format=v1.ExportAnnotationsRequest.Format.Value(f"FORMAT_{file_format.upper()}"),
        )
        return self.client.disclosure.ExportAnnotations(request)

    def create_redaction(
        self, recording_name: str, start_seconds: float, end_seconds: float, reason: str
    ) -> v1.RedactionResponse:
        """Mark a range that exports omit. The recipient of a bundle reads `reason`."""
        turn = v1.Turn(start_seconds=start_seconds, end_seconds=end_seconds)
        request = v1.CreateRedactionRequest(name=recording_name, turn=turn, reason=reason)
        return self.client.disclosure.CreateRedaction(request)

    def list_redactions(
        self, recording_name: str = ""
    ) -> Pager[v1.ListRedactionsResponse, v1.Redaction]:
        """List the redactions of the case, or of the call that `recording_name` is part of."""
        request = v1.ListRedactionsRequest(parent=self.name, recording=recording_name)
        return Pager(self.client.disclosure.ListRedactions, request, lambda page: page.redactions)

    def has_redactions(self, recording_name: str) -> bool:
        return bool(self.list_redactions(recording_name).get_page(1).redactions)

    def delete_redaction(self, redaction_name: str) -> v1.RedactionResponse:
        request = v1.DeleteRedactionRequest(name=redaction_name)
        return self.client.disclosure.DeleteRedaction(request)


@contextmanager
def open_streamed_archive(chunks: Iterable[v1.Chunk]) -> Iterator[ZipFile]:
    """Download a ZIP archive to an anonymous temporary file, and open it."""
    with TemporaryFile() as file:
        file.writelines(chunk.content for chunk in chunks)
        with ZipFile(file) as archive:
            yield archive
