"""What a worker service adds to the parts that all worker services share."""

import pkgutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import grpc

from voxskim.infra.settings import Settings
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.workers.registry import WORKER_SERVICES

if TYPE_CHECKING:  # `voxskim doctor` imports this module without the `cluster` extra
    from voxskim.infra.kafka.bus import KafkaBus
    from voxskim.infra.observability.probes import HealthChecks


@dataclass(frozen=True)
class ServiceResources:
    bus: KafkaBus
    store: ObjectStore
    catalog_channel: grpc.Channel
    stop_event: threading.Event


@dataclass(frozen=True, kw_only=True)
class ServiceHooks:
    validate_settings: Callable[[Settings], None] = lambda settings: None
    """Raises UsageError to stop the service at start-up."""
    initialize: Callable[[Settings], None] = lambda settings: None
    """Runs before any child process starts, and is retried until it succeeds."""
    build_health_checks: Callable[[Settings], HealthChecks] = lambda settings: {}
    """Cheap checks that readiness repeats."""
    build_diagnostics: Callable[[Settings], HealthChecks] = lambda settings: {}
    """Thorough checks that `voxskim doctor` runs once."""
    list_topics: Callable[[KafkaBus], Sequence[str]] = lambda bus: ()
    """The topics that it needs besides those for jobs, results and dead letters."""
    build_loops: Callable[[ServiceResources], Sequence[Callable[[], None]]] = lambda resources: ()
    """Functions that each run in a thread until `stop_event` is set."""


def load_service_hooks(service: str) -> ServiceHooks:
    reference = WORKER_SERVICES[service].hooks
    return pkgutil.resolve_name(reference) if reference else ServiceHooks()
