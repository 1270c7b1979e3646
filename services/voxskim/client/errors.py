"""The exceptions that calls raise instead of `grpc.RpcError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc import StatusCode
from grpc_status import rpc_status

from voxskim.errors import UsageError, VoxskimError


class ApiError(VoxskimError):
    """A call failed. `reason` is the server's stable error code, such as `CASE_EXPIRED`."""

    def __init__(self, message: str, code: StatusCode = StatusCode.UNKNOWN, reason: str = ""):
        super().__init__(message)
        self.code = code
        self.reason = reason or code.name


class InvalidError(ApiError, UsageError):
    """The request is invalid."""


class NotFoundError(ApiError, UsageError):
    """The resource does not exist, or is hidden from the caller."""


class ExistsError(ApiError, UsageError):
    """The name or id is already in use."""


class UnauthenticatedError(ApiError):
    """The token is missing, expired or not trusted."""


class DeniedError(ApiError):
    """The caller lacks the role."""


class WrongStateError(ApiError):
    """The resource's state forbids the call, as when a case has expired or has a legal hold."""


class StaleError(ApiError):
    """The resource was modified since it was read. Read it again."""


class UnavailableError(ApiError):
    """The server or one of its dependencies is down. The call can be retried."""


_ERROR_CLASS_BY_STATUS = {
    StatusCode.INVALID_ARGUMENT: InvalidError,
    StatusCode.NOT_FOUND: NotFoundError,
    StatusCode.ALREADY_EXISTS: ExistsError,
    StatusCode.UNAUTHENTICATED: UnauthenticatedError,
    StatusCode.PERMISSION_DENIED: DeniedError,
    StatusCode.FAILED_PRECONDITION: WrongStateError,
    StatusCode.ABORTED: StaleError,
    StatusCode.UNAVAILABLE: UnavailableError,
}


def add_error_interceptor(channel: grpc.Channel) -> grpc.Channel:
    return grpc.intercept_channel(channel, _ErrorInterceptor())


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        status, info = rpc_status.from_call(error), ErrorInfo()
        for detail in status.details if status else ():
            detail.Unpack(info)
        code, message = error.code(), error.details() or error.code().name
        if code == StatusCode.UNAVAILABLE and not info.reason:
            message = (
                "The server cannot be reached. Check its address, and that its certificate is"
                f" trusted (VOXSKIM_TLS_CA, or `ca=` in Python). gRPC says: {message}"
            )
        raise _ERROR_CLASS_BY_STATUS.get(code, ApiError)(message, code, info.reason) from None


class _TranslatingStream:
    """A response stream that translates errors and delegates the rest, such as `cancel`."""

    def __init__(self, call: Any) -> None:
        self._call = call

    def __iter__(self) -> _TranslatingStream:
        return self

    def __next__(self) -> Any:
        with _translate_errors():
            return next(self._call)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._call, name)


class _ErrorInterceptor(
    grpc.UnaryUnaryClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
):
    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        outcome = continuation(details, request)
        with _translate_errors():
            outcome.result()
        return outcome

    intercept_stream_unary = intercept_unary_unary  # type: ignore[assignment]

    def intercept_unary_stream(self, continuation: Any, details: Any, request: Any) -> Any:
        return _TranslatingStream(continuation(details, request))
