"""Routing each RPC of the catalog's services to the handler that a subject registered for it.

A handler's module is imported at its first call, because a command uses few of them.
"""

from collections.abc import Mapping
from functools import cache, partial
from importlib import import_module

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import ServiceDescriptor

from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.routing import RpcHandler, RpcHandlers
from voxskim.catalog.interceptor import build_method_handler
from voxskim.catalog.jobs.handlers import build_job_handlers
from voxskim.catalog.jobs.queue import JobQueue

HANDLER_MODULES_BY_SERVICE: Mapping[str, tuple[str, ...]] = {
    "voxskim.v1.AdmissionService": ("recordings.admission_handlers",),
    "voxskim.v1.CaseService": ("cases.handlers", "archive.handlers"),
    "voxskim.v1.ComparisonService": ("comparison",),
    "voxskim.v1.DisclosureService": ("disclosure.handlers",),
    "voxskim.v1.JobService": (),  # its handlers are bound to the queue
    "voxskim.v1.OversightService": ("audit.handlers", "labels.privilege_handlers"),
    "voxskim.v1.RecordingService": ("recordings.handlers", "recordings.admission_handlers"),
    "voxskim.v1.ReviewService": ("review.handlers",),
    "voxskim.v1.SearchService": ("search.handlers",),
    "voxskim.v1.SpeakerService": ("speakers.handlers",),
    "voxskim.v1.TranscriptService": ("transcripts.handlers",),
    "voxskim.v1.UnknownService": ("review.unknown_handlers",),
    "voxskim.v1.VerificationService": ("verification.handlers",),
}
"""The modules of `voxskim.catalog` whose `handlers` serve each service, in the order of search."""

SERVICE_NAMES = tuple(HANDLER_MODULES_BY_SERVICE)


def register_services(server: grpc.Server, job_queue: JobQueue) -> list[str]:
    """Add the services to `server`, and return their full names."""
    job_handlers = build_job_handlers(job_queue).by_rpc_name
    services = map(descriptor_pool.Default().FindServiceByName, SERVICE_NAMES)
    server.add_generic_rpc_handlers([_build_service_handler(s, job_handlers) for s in services])
    return list(SERVICE_NAMES)


@cache
def load_handler(service_name: str, rpc_name: str) -> RpcHandler:
    for module_name in HANDLER_MODULES_BY_SERVICE[service_name]:
        handlers: RpcHandlers = import_module(f"voxskim.catalog.{module_name}").handlers
        if handler := handlers.by_rpc_name.get(rpc_name):
            return handler
    raise LookupError(f"the RPC {rpc_name!r} of {service_name} has no handler")


def _run_handler(service_name: str, rpc_name: str, call: RpcContext, request: object) -> object:
    return load_handler(service_name, rpc_name)(call, request)


def _build_service_handler(
    service: ServiceDescriptor, job_handlers: Mapping[str, RpcHandler]
) -> grpc.GenericRpcHandler:
    method_handlers = {
        method.name: build_method_handler(
            method,
            job_handlers.get(method.name) or partial(_run_handler, service.full_name, method.name),
            message_factory.GetMessageClass(method.input_type).FromString,
        )
        for method in service.methods
    }
    return grpc.method_handlers_generic_handler(service.full_name, method_handlers)
