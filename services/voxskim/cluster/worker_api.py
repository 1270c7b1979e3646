"""The workers' gRPC APIs, and the catalog's client of them. Only services may call."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import grpc
from google.protobuf import message_factory

from voxskim import v1
from voxskim.cluster import child_process
from voxskim.errors import ModelsUnavailableError, VoxskimError
from voxskim.infra.observability.metrics import RPC_SECONDS
from voxskim.infra.process_pool import WorkerCrashedError
from voxskim.infra.rpc.auth import create_service_token
from voxskim.infra.rpc.channels import create_channel
from voxskim.infra.rpc.identity import Authenticator, UnauthenticatedError
from voxskim.infra.rpc.server import UNAUTHENTICATED_METHOD_PREFIXES
from voxskim.infra.settings import Settings
from voxskim.infra.storage.object_store import MissingObjectError
from voxskim.v1 import workers_pb2
from voxskim.workers.registry import WORKER_SERVICES

# The server sends the code of the first matching class, and the client raises that class.
_STATUS_CODE_BY_ERROR: dict[type[Exception], grpc.StatusCode] = {
    ModelsUnavailableError: grpc.StatusCode.FAILED_PRECONDITION,
    WorkerCrashedError: grpc.StatusCode.DATA_LOSS,
    VoxskimError: grpc.StatusCode.INVALID_ARGUMENT,
    MissingObjectError: grpc.StatusCode.NOT_FOUND,
    ConnectionError: grpc.StatusCode.UNAVAILABLE,
}
_RPC_TIMEOUT_SECONDS = 120
_log = logging.getLogger(__name__)


def create_service_channel(settings: Settings, caller: str, callee: str) -> grpc.Channel:
    address = settings.get_service_address(callee)
    return create_channel(address, partial(create_service_token, settings, caller), settings.tls_ca)


def register_worker_service(service: str, pool: Executor, server: grpc.Server) -> list[str]:
    if not WORKER_SERVICES[service].rpc_handler:
        return []  # it serves only the health check
    descriptor = workers_pb2.DESCRIPTOR.services_by_name[f"{service.title()}Service"]
    (method,) = descriptor.methods

    def handle_call(request: object, context: grpc.ServicerContext) -> Any:
        start_time, code = time.perf_counter(), grpc.StatusCode.OK
        future = pool.submit(child_process.handle_rpc, service, request)
        cancel: Callable[[], Any] = future.cancel
        context.add_callback(cancel)  # the caller may disconnect while the task is pending
        try:
            return future.result()
        except Exception as error:
            code = _get_status_code(error)
            if future.cancelled():
                code = grpc.StatusCode.CANCELLED
            elif code is grpc.StatusCode.INTERNAL:
                _log.exception("a call failed")
            context.abort(
                code, type(error).__name__ if code is grpc.StatusCode.INTERNAL else str(error)
            )
        finally:
            observe_call(method.name, code, time.perf_counter() - start_time)

    parse_request = message_factory.GetMessageClass(method.input_type).FromString
    handlers: Any = {
        method.name: grpc.unary_unary_rpc_method_handler(
            handle_call, parse_request, lambda response: response.SerializeToString()
        )
    }
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(descriptor.full_name, handlers)]
    )
    return [descriptor.full_name]


def _get_status_code(error: Exception) -> grpc.StatusCode:
    for error_class, code in _STATUS_CODE_BY_ERROR.items():
        if isinstance(error, error_class):
            return code
    return grpc.StatusCode.INTERNAL


class ServiceAuthInterceptor(grpc.ServerInterceptor):
    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        try:
            if (
                handler_call_details.method.startswith(UNAUTHENTICATED_METHOD_PREFIXES)
                or self._authenticator(handler_call_details.invocation_metadata).is_service
            ):
                return continuation(handler_call_details)
            rejection = grpc.StatusCode.PERMISSION_DENIED, "This API is for voxskim's own services."
        except (UnauthenticatedError, ConnectionError) as error:
            rejection = grpc.StatusCode.UNAUTHENTICATED, str(error)
        return grpc.unary_unary_rpc_method_handler(lambda _, context: context.abort(*rejection))


class RemoteWorkers:
    """A `WorkerClient` that calls the worker services over gRPC."""

    def __init__(self, settings: Settings) -> None:
        open_channel = partial(create_service_channel, settings, "catalog")
        self.decode_clip = partial(
            _call_worker, v1.IngestServiceStub(open_channel("ingest")).DecodeClip
        )
        self.analyze_clip = partial(
            _call_worker, v1.FeaturesServiceStub(open_channel("features")).AnalyzeClip
        )
        self.train_model = partial(
            _call_worker, v1.TrainingServiceStub(open_channel("training")).TrainModel
        )
        self.score_voices = partial(
            _call_worker, v1.ScoringServiceStub(open_channel("scoring")).ScoreVoices
        )


def _call_worker(method: Any, request: object) -> Any:
    try:
        return method(request, timeout=_RPC_TIMEOUT_SECONDS)
    except grpc.RpcError as error:
        for error_class, code in _STATUS_CODE_BY_ERROR.items():
            if code is error.code():
                raise error_class(error.details()) from None
        raise


def observe_call(rpc_name: str, code: grpc.StatusCode, seconds: float) -> None:
    RPC_SECONDS.labels(rpc_name, code.name).observe(seconds)
