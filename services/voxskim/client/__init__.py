"""The Python client of the gRPC API.

Start with `connect`. `voxskim.client.case.CaseClient` wraps the requests on one case, and
`voxskim.client.errors` has the exceptions that calls raise.

The file tools import this package to read manifests and must start without gRPC, so this module
imports gRPC and the generated messages inside its functions.
"""

import copy
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from voxskim.audio.discovery import StrPath
from voxskim.errors import UsageError

if TYPE_CHECKING:
    import grpc

    from voxskim import v1
    from voxskim.audio.sources import AudioInputs
    from voxskim.client.files import UploadSource
    from voxskim.comparison.results import Comparison

type Token = str | Callable[[], str]
"""A bearer token, or a function that returns a fresh one for each call."""

MAX_PAGE_SIZE = 1000
MAX_BATCH_SIZE = 1000  # items in one request
_MAX_PURPOSE_BYTES = 2000  # gRPC accepts 8 KiB of headers, including the token


def connect(
    address: str, token: Token | None = None, *, ca: StrPath | None = None, purpose: str = ""
) -> Client:
    """Return a client of the catalog at `address`, given as `HOST:PORT`.

    The connection uses TLS unless `address` is on loopback and `ca` is None. `purpose` is
    recorded in the audit trail with each call.
    """
    from voxskim.infra.rpc.addresses import parse_host_port
    from voxskim.infra.rpc.channels import create_channel

    if not address.startswith(("unix:", "dns:")):
        parse_host_port(address)  # gRPC would resolve a URL as a host name, or guess a port
    return Client(create_channel(address, token, Path(ca) if ca else None), purpose=purpose)


class Client:
    """One stub for each service, whose calls raise `ApiError`. Thread-safe.

    Construction is cheap, so a server can create one client for each user on a shared `channel`.
    Uploads and `wait` retry for up to `patience` seconds while the server is unavailable.
    """

    def __init__(
        self,
        channel: grpc.Channel,
        token: Token | None = None,
        *,
        purpose: str = "",
        patience: float = 60,
    ) -> None:
        from voxskim import v1
        from voxskim.client.errors import add_error_interceptor
        from voxskim.infra.rpc.channels import add_call_metadata

        if len(purpose.encode()) > _MAX_PURPOSE_BYTES:
            raise UsageError(f"The purpose is over the limit of {_MAX_PURPOSE_BYTES:,} bytes.")

        def build_headers() -> dict[str, str | bytes]:
            headers: dict[str, str | bytes] = {}
            if token:
                headers["authorization"] = f"Bearer {token() if callable(token) else token}"
            if purpose:
                headers["voxskim-purpose-bin"] = purpose.encode()
            return headers

        self._caller_channel = add_call_metadata(channel, build_headers)
        self._channel = channel = add_error_interceptor(self._caller_channel)
        self._retry_timeout_seconds = patience
        self.cases = v1.CaseServiceStub(channel)
        self.recordings = v1.RecordingServiceStub(channel)
        self.search = v1.SearchServiceStub(channel)
        self.speakers = v1.SpeakerServiceStub(channel)
        self.unknowns = v1.UnknownServiceStub(channel)
        self.review = v1.ReviewServiceStub(channel)
        self.oversight = v1.OversightServiceStub(channel)
        self.verification = v1.VerificationServiceStub(channel)
        self.transcripts = v1.TranscriptServiceStub(channel)
        self.comparison = v1.ComparisonServiceStub(channel)
        self.disclosure = v1.DisclosureServiceStub(channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the channel, which cancels the calls in progress."""
        self._channel.close()

    def omit_privileged(self) -> Client:
        """Return a client on the same channel whose reads leave out privileged recordings."""
        from voxskim.infra.rpc.channels import add_call_metadata

        channel = add_call_metadata(self._caller_channel, lambda: {"voxskim-omit-privileged": "1"})
        return Client(channel, patience=self._retry_timeout_seconds)

    def replace_purpose(self, purpose: str) -> Client:
        """Return a client on the same channel whose calls state `purpose`, unless that is empty."""
        return Client(self._caller_channel, purpose=purpose, patience=self._retry_timeout_seconds)

    def compare_voices(
        self,
        known: AudioInputs,
        questioned: AudioInputs,
        *,
        engine: str = "",
        known_voice: int = 0,
        audit_case: str = "",
    ) -> Comparison:
        """Run `voxskim.compare` on the server, which stores no audio.

        The audit trail of `audit_case`, given as `cases/CASE`, records the digests and the result.
        """
        from voxskim import v1
        from voxskim.client.comparison import request_comparison

        request = v1.CompareVoicesRequest(
            engine=engine, known_voice=known_voice, audit_case=audit_case
        )
        return request_comparison(self.comparison, request, known, questioned)

    def get_caller(self) -> v1.Caller:
        """Return the principal that the server authenticates this client as."""
        from voxskim import v1

        return self.cases.GetCaller(v1.GetCallerRequest())

    def list_cases(self, *, show_erased: bool = False) -> Iterator[v1.Case]:
        from voxskim import v1

        request = v1.ListCasesRequest(show_erased=show_erased)
        return paged(self.cases.ListCases, request, lambda page: page.cases)

    def upload_recording(
        self,
        case: str,
        source: UploadSource,
        metadata: v1.RecordingMetadata | None = None,
        external_id: str = "",
        second_leg: UploadSource | None = None,
    ) -> v1.UploadRecordingResponse:
        """Add a recording to `case`, given as `cases/CASE`. Known content is not sent again.

        `metadata.file` defaults to the file name of `source`. `second_leg` is the call's other
        direction, which becomes the second channel.
        """
        from voxskim.client.files import describe, make_rereadable, upload_file

        source = make_rereadable(source)
        second_leg = None if second_leg is None else make_rereadable(second_leg)
        header = describe(case, source, metadata, external_id, second_leg)
        rpc = self.recordings.UploadRecording
        return upload_file(rpc, header, source, self._retry_timeout_seconds, second_leg)

    def upload_sample(self, speaker: str, source: UploadSource, file: str = "") -> v1.Sample:
        """Add an enrollment file to `speaker`, given as `cases/CASE/speakers/N`.

        `file` defaults to the file name of `source`.
        """
        from voxskim.client.files import build_sample_header, make_rereadable, upload_file

        source = make_rereadable(source)
        header = build_sample_header(speaker, source, file)
        return upload_file(self.speakers.UploadSample, header, source, self._retry_timeout_seconds)

    def import_case(
        self,
        case_id: str,
        source: UploadSource,
        grants: Iterable[v1.Grant] = (),
        erasure_override: str = "",
    ) -> v1.Case:
        """Create a case from an archive that `ExportCase` wrote.

        `erasure_override` is the justification for importing a case that was erased here.
        """
        from voxskim import v1
        from voxskim.client.files import upload_file

        header = v1.ImportCaseRequest(
            case_id=case_id, grants=grants, erasure_override=erasure_override
        )
        return upload_file(self.cases.ImportCase, header, source, retry_timeout_seconds=0)

    def wait(
        self,
        case: str,
        until: Callable[[v1.Progress], bool] = lambda progress: progress.idle,
        *,
        timeout: float = math.inf,
        sleep: Callable[[float], object] = time.sleep,
    ) -> v1.Progress:
        """Poll the progress of `case` until `until` accepts it, and return that progress.

        `until` receives every reading, so it can also display them. Raise `TimeoutError` after
        `timeout` seconds.
        """
        from voxskim.client.polling import poll_progress

        return poll_progress(self.search, case, until, timeout, self._retry_timeout_seconds, sleep)

    def watch_alerts(self, case: str, after: int = 0) -> Iterator[v1.Alert]:
        """Yield the alerts of `case` with a sequence number above `after`, indefinitely.

        The stream resumes after an outage or a token renewal, without gaps or duplicates.
        """
        from voxskim.client.polling import follow_alerts

        return follow_alerts(self, case, after)


class PageRequest(Protocol):
    page_size: int
    page_token: str


class PageResponse(Protocol):
    next_page_token: str


def pages[Request: PageRequest, Page: PageResponse](
    method: Callable[[Request], Page], request: Request
) -> Iterator[Page]:
    """Yield each page of the list RPC `method`, fetched on demand. `request` is not modified."""
    request = copy.deepcopy(request)
    request.page_size = request.page_size or MAX_PAGE_SIZE
    while True:
        page = method(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def paged[Request: PageRequest, Page: PageResponse, Item](
    method: Callable[[Request], Page],
    request: Request,
    items: Callable[[Page], Iterable[Item]],
    limit: int | None = None,
) -> Iterator[Item]:
    """Yield `items(page)` for every page of `method`, up to `limit` items in total."""
    if limit:
        request = copy.deepcopy(request)
        request.page_size = min(limit, request.page_size or MAX_PAGE_SIZE)
    return islice((item for page in pages(method, request) for item in items(page)), limit)


def read_clip(path: UploadSource) -> v1.Clip:
    """Read a file, or audio in memory, as the clip of a search or a comparison."""
    from voxskim.client.files import build_clip

    return build_clip(path)


def save(chunks: Iterable[v1.Chunk], path: StrPath) -> None:
    """Write `chunks` to `path` atomically, with mode 0600."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as device:
            device.writelines(chunk.content for chunk in chunks)
        return
    path = path.resolve()
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(chunk.content for chunk in chunks)
            file.flush()
            os.fsync(descriptor)  # an archive may be the only remaining copy of a case
        Path(temporary_path).replace(path)
    finally:
        Path(temporary_path).unlink(missing_ok=True)
