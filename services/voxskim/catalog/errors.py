"""RPC errors. Each has a gRPC status code, a stable reason and a human-readable message."""

from grpc import StatusCode

from voxskim.errors import VoxskimError


class CatalogError(VoxskimError):
    code = StatusCode.INTERNAL

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or self.code.name
        self.metadata: dict[str, str] = {}


class InvalidArgumentError(CatalogError):
    code = StatusCode.INVALID_ARGUMENT

    def __init__(self, message: str, reason: str = "INVALID") -> None:
        super().__init__(message, reason)


class InvalidTokenError(CatalogError):
    code = StatusCode.UNAUTHENTICATED


class PermissionDeniedError(CatalogError):
    code = StatusCode.PERMISSION_DENIED


class NotFoundError(CatalogError):
    code = StatusCode.NOT_FOUND


class AlreadyExistsError(CatalogError):
    code = StatusCode.ALREADY_EXISTS


class FailedPreconditionError(CatalogError):
    code = StatusCode.FAILED_PRECONDITION


class ConcurrentModificationError(CatalogError):
    """The resource changed after the caller read it."""

    code = StatusCode.ABORTED


class ResourceExhaustedError(CatalogError):
    code = StatusCode.RESOURCE_EXHAUSTED


class UnavailableError(CatalogError):
    code = StatusCode.UNAVAILABLE


def validate_text(text: str, field: str, max_length: int = 256, required: bool = True) -> str:
    """Check the length of `text`, and return it without surrounding whitespace."""
    text = text.strip()
    if required and not text:
        raise InvalidArgumentError(f"{field} is required.")
    if len(text) > max_length:
        raise InvalidArgumentError(
            f"{field} has {len(text):,} characters, and the limit is {max_length:,}."
        )
    return text
