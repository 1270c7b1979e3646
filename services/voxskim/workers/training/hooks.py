"""The training service also depends on Ray."""

import socket
from functools import partial

from voxskim.infra.observability.probes import HealthChecks
from voxskim.infra.rpc.addresses import parse_host_port
from voxskim.infra.settings import Settings
from voxskim.workers.service_hooks import ServiceHooks
from voxskim.workers.training.fanout import (
    RAY_CLIENT_SCHEME,
    build_remote_ray_environment,
    map_on_ray,
)

_CONNECT_TIMEOUT_SECONDS = 5


def _validate_settings(settings: Settings) -> None:
    if settings.ray_address != "local":
        build_remote_ray_environment(settings)  # rejects an insecure connection


def _build_health_checks(settings: Settings) -> HealthChecks:
    return {} if settings.ray_address == "local" else {"ray": partial(_check_ray_port, settings)}


def _check_ray_port(settings: Settings) -> None:
    address = parse_host_port(settings.ray_address.removeprefix(RAY_CLIENT_SCHEME))
    socket.create_connection(address, _CONNECT_TIMEOUT_SECONDS).close()


HOOKS = ServiceHooks(
    validate_settings=_validate_settings,
    build_health_checks=_build_health_checks,
    build_diagnostics=lambda settings: {"ray": partial(map_on_ray, abs, [0], settings)},
)
