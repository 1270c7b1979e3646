"""The interceptor for every RPC: authentication, purpose, audit entry and error status."""

import errno
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import MethodDescriptor
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from sqlalchemy import exc

from voxskim import v1
from voxskim.catalog import errors
from voxskim.catalog.audit.chain import append_call_audit_entry
from voxskim.catalog.audit.unauthenticated import UnauthenticatedCallAuditor
from voxskim.catalog.auth import policy, requests
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.errors import CatalogError
from voxskim.catalog.resources import CatalogResources
from voxskim.errors import ModelsUnavailableError, UnreadableAudioError, VoxskimError
from voxskim.infra.rpc.identity import Authenticator, UnauthenticatedError
from voxskim.infra.rpc.server import UNAUTHENTICATED_METHOD_PREFIXES
from voxskim.infra.storage.object_store import MissingObjectError
from voxskim.v1 import access_pb2

PURPOSE_HEADER = "voxskim-purpose"  # with the suffix -bin for non-ASCII text
OMIT_PRIVILEGED_HEADER = "voxskim-omit-privileged"  # with any value

type CallObserver = Callable[[str, grpc.StatusCode, float], object]
"""Receives each call's RPC name, status and duration in seconds."""

_PURPOSE_EXEMPT_ACCESS = (v1.ACCESS_AUTHENTICATED, v1.ACCESS_SERVICE)
OUTAGE_ERRORS = (OSError, grpc.RpcError, exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
_logger = logging.getLogger(__name__)


def get_required_access(method: MethodDescriptor) -> v1.Access.ValueType:
    options: Any = method.GetOptions()
    return v1.Access.ValueType(options.Extensions[access_pb2.access])


def build_method_handler(method: MethodDescriptor, behavior: Any, deserialize_request: Any) -> Any:
    cardinalities = (
        "stream" if is_streaming else "unary"
        for is_streaming in (method.client_streaming, method.server_streaming)
    )
    create_handler = getattr(grpc, "{}_{}_rpc_method_handler".format(*cardinalities))
    return create_handler(
        behavior, deserialize_request, lambda response: response.SerializeToString()
    )


@dataclass(frozen=True)
class AuthorizationInterceptor(grpc.ServerInterceptor):
    """Adapts a handler's `(call, request)` signature to gRPC's `(request, context)`.

    A server without this interceptor therefore fails every RPC.
    """

    resources: CatalogResources
    authenticator: Authenticator
    require_purpose: bool
    unauthenticated_auditor: UnauthenticatedCallAuditor
    observe_call: CallObserver | None = None

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler, path = continuation(handler_call_details), handler_call_details.method
        if handler is None or path.startswith(UNAUTHENTICATED_METHOD_PREFIXES):
            return handler
        method = descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))
        rpc_handler = handler.unary_unary or handler.unary_stream or handler.stream_unary

        def handle_unary(request: Any, context: grpc.ServicerContext) -> Any:
            with self._open_call(method, context) as call:
                return self._run_handler(call, method, rpc_handler, request)

        def handle_stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._open_call(method, context) as call:
                yield from self._run_handler(call, method, rpc_handler, request)

        behavior = handle_stream if method.server_streaming else handle_unary
        return build_method_handler(method, behavior, handler.request_deserializer)

    @contextmanager
    def _open_call(
        self, method: MethodDescriptor, context: grpc.ServicerContext
    ) -> Iterator[RpcContext]:
        start_time, code, call = time.perf_counter(), grpc.StatusCode.OK, None
        metadata = context.invocation_metadata()
        try:
            call = RpcContext(
                self.resources,
                append_call_audit_entry,
                method.name,
                get_required_access(method),
                lambda: self.authenticator(metadata),
                context,
            )
            headers: dict[str, Any] = dict(metadata)
            call.purpose = _parse_purpose(headers)
            call.omit_privileged = OMIT_PRIVILEGED_HEADER in headers
            yield call
        except Exception as error:
            catalog_error = _convert_exception(error)
            code = catalog_error.code
            try:
                if call:
                    call.audit_error(catalog_error)
                elif code == grpc.StatusCode.UNAUTHENTICATED:
                    self.unauthenticated_auditor.record_call(method.name, context.peer())
            except (*OUTAGE_ERRORS, errors.UnavailableError):
                _logger.warning("The failure of %s could not be audited", method.name)
            context.abort_with_status(_build_status(catalog_error))
        finally:
            if self.observe_call:
                self.observe_call(method.name, code, time.perf_counter() - start_time)

    def _run_handler(
        self,
        call: RpcContext,
        method: MethodDescriptor,
        rpc_handler: Callable[..., Any],
        request: Any,
    ) -> Any:
        if method.client_streaming:
            call.remaining_requests, request = request, next(request, None)
            if request is None:
                raise errors.InvalidArgumentError("The stream has no message.")
        call.bind_request(request)
        requests.validate_request_target(method, request)
        policy.authorize_caller(call.access, call.identity)
        if self.require_purpose and not call.purpose and call.access not in _PURPOSE_EXEMPT_ACCESS:
            raise errors.InvalidArgumentError(
                f"This deployment requires a purpose: give --purpose, or send {PURPOSE_HEADER}.",
                "PURPOSE_REQUIRED",
            )
        response = rpc_handler(call, request)
        if not call.is_audited:
            call.commit_audit_entry(response=response)
        return response


def _parse_purpose(headers: dict[str, Any]) -> str:
    text: str = headers.get(f"{PURPOSE_HEADER}-bin", b"").decode(errors="replace")
    return (text or str(headers.get(PURPOSE_HEADER, ""))).replace("\0", "").strip()


def _convert_exception(error: Exception) -> CatalogError:
    match error:
        case CatalogError():
            return error
        case UnauthenticatedError():
            return errors.InvalidTokenError(str(error))
        case ModelsUnavailableError():
            return errors.FailedPreconditionError(str(error), "MODELS_UNAVAILABLE")
        case UnreadableAudioError():
            return errors.InvalidArgumentError(f"The clip cannot be used: {error}")
        case VoxskimError():
            return errors.InvalidArgumentError(str(error))
        case grpc.Call() if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
            return errors.InvalidArgumentError(f"The clip cannot be used: {error.details()}")
        case MissingObjectError():
            return errors.ConcurrentModificationError(
                "What this needs was replaced or erased meanwhile."
            )
    if _is_disk_full(error):
        return errors.ResourceExhaustedError(
            "The disk is full. Free some space and try again.", "STORAGE_FULL"
        )
    if isinstance(error, CancelledError):
        return errors.UnavailableError("The catalog is stopping. Try again.")
    if isinstance(error, OUTAGE_ERRORS):
        _logger.warning(
            "A call failed because a dependency is unavailable: %s", type(error).__name__
        )
        return errors.UnavailableError("A service that this needs is down. Try again.")
    _logger.error("A call failed", exc_info=error)
    return CatalogError("The catalog failed. Its log has the details.")


def _is_disk_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    cause = getattr(error, "orig", None)
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    return code in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100")


def _build_status(catalog_error: CatalogError) -> Any:
    # Clients drop a trailer of over 8 KiB, which holds the message twice.
    message = str(catalog_error).encode()[:1000].decode(errors="ignore")
    status = status_pb2.Status(code=catalog_error.code.value[0], message=message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=catalog_error.reason, domain="voxskim", metadata=catalog_error.metadata
        )
    )
    return rpc_status.to_status(status)
