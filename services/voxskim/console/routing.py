"""Registration of synchronous page handlers as Starlette routes."""

from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from voxskim.console.context import PageContext

type Handler = Callable[[PageContext], Response]

CASE_ROUTE_PREFIX = "/cases/{case}"
RECORDING_ROUTE_PREFIX = f"{CASE_ROUTE_PREFIX}/recordings/{{id:int}}"
_MAX_FORM_BYTES = 32 << 20  # fits a clip or a manifest


class RouteTable(list[Route]):
    """Routes under one `prefix`. Handlers make blocking RPCs, so they run in a thread pool."""

    def __init__(self, prefix: str = CASE_ROUTE_PREFIX) -> None:
        self._prefix = prefix

    def get(self, path: str = "") -> Callable[[Handler], Handler]:
        return self._build_decorator(path, "GET")

    def post(self, path: str = "") -> Callable[[Handler], Handler]:
        return self._build_decorator(path, "POST")

    def _build_decorator(self, path: str, method: str) -> Callable[[Handler], Handler]:
        def register_handler(handler: Handler) -> Handler:
            endpoint, full_path = _build_endpoint(handler), self._prefix + path
            self.append(Route(full_path, endpoint, methods=[method], max_body_size=_MAX_FORM_BYTES))
            return handler

        return register_handler


def _build_endpoint(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def handle_request(request: Request) -> Response:
        if request.method != "POST":
            return await run_in_threadpool(handler, PageContext(request, request.query_params))
        async with request.form(max_part_size=_MAX_FORM_BYTES) as form:
            return await run_in_threadpool(handler, PageContext(request, form))

    return handle_request
