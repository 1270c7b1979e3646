"""A `map` that runs on Ray."""

import atexit
import importlib.util
import logging
import os
import secrets
import shutil
import site
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tenacity

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import get_socket_base_directory, is_loopback

if TYPE_CHECKING:
    from voxskim.infra.settings import Settings

RAY_CLIENT_SCHEME = "ray://"
RAY_SESSION_DIRECTORY_NAME = "s"  # inside a private directory: Ray makes this one world-writable
_MIN_OFFLOAD_SECONDS = 20  # a local Ray and its workers take about 5 s to start
_MAX_TASK_RETRIES = 3  # after a worker or a node is lost
_MAX_CONNECT_ATTEMPTS = 3
_LOGGING_OPTIONS: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


def map_on_ray[A, B](
    function: Callable[[A], B],
    items: Iterable[A],
    remote_settings: Settings | None = None,
    core_count: int | None = None,
) -> list[B]:
    """Run one task per item, on `remote_settings.ray_address` or else on a local Ray.

    Raises ConnectionError while the Ray cluster is unavailable.
    """
    ray = (
        _connect_remote_ray(remote_settings)
        if remote_settings and remote_settings.ray_address != "local"
        else _start_local_ray(core_count)
    )
    try:
        task = ray.remote(_apply_function).options(max_retries=_MAX_TASK_RETRIES)
        function_ref = ray.put(function)  # sent once, with its bound arguments
        return list(ray.get([task.remote(function_ref, item) for item in items]))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.WorkerCrashedError:
        raise
    except Exception as error:
        ray.shutdown()
        raise ConnectionError(f"Ray was lost: {type(error).__name__}") from error


def map_with_ray_offload[A, B](
    function: Callable[[A], B], items: Iterable[A], core_count: int
) -> list[B]:
    """Map in this process, and move to a local Ray if the remaining work justifies its start-up."""
    pending_items, results = list(items), list[B]()
    start_time = time.process_time()
    while pending_items:
        remaining_seconds = (
            (time.process_time() - start_time) / max(len(results), 1) * len(pending_items)
        )
        should_offload = (
            core_count > 1 and len(results) > 1 and remaining_seconds > _MIN_OFFLOAD_SECONDS
        )
        if should_offload and importlib.util.find_spec("ray"):
            try:
                return results + map_on_ray(function, pending_items, core_count=core_count)
            finally:
                _start_local_ray(core_count).shutdown()
                shutil.rmtree(_get_ray_home_directory())  # spilled objects are case data
        results.append(function(pending_items.pop(0)))
    return results


def prepare_local_ray_environment(home_directory: Path) -> dict[str, str]:
    """Return the environment variables that restrict a local Ray to loopback."""
    home_directory.mkdir(mode=0o700, exist_ok=True)
    # Ray queries the cloud metadata service unless this file is in its home directory.
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home_directory),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",  # otherwise a head node still reports the opt-out
    }


def build_remote_ray_environment(settings: Settings) -> dict[str, str]:
    if not settings.ray_address.startswith(RAY_CLIENT_SCHEME):
        raise UsageError(
            f"VOXSKIM_RAY_ADDRESS must be `local` or ray://HOST:PORT, not {settings.ray_address!r}."
        )
    variables = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_CLIENT_RECONNECT_GRACE_PERIOD": "5",  # seconds; the caller retries
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": settings.get_required("ray_token"),
    }
    if settings.ray_ca or not is_loopback(settings.ray_address.removeprefix(RAY_CLIENT_SCHEME)):
        variables |= {
            "RAY_USE_TLS": "1",
            "RAY_TLS_CA_CERT": settings.get_required("ray_ca"),
            "RAY_TLS_SERVER_CERT": settings.get_required("ray_cert"),
            "RAY_TLS_SERVER_KEY": settings.get_required("ray_key"),
        }
    return variables


def _apply_function[A, B](function: Callable[[A], B], item: A) -> B:
    return function(item)


# Ray reads its variables at import, and has one connection for the whole process.
def _connect_remote_ray(settings: Settings) -> Any:
    os.environ.update(build_remote_ray_environment(settings))
    import ray

    # The head node intermittently fails to start its per-client server.
    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(ConnectionAbortedError),
        stop=tenacity.stop_after_attempt(_MAX_CONNECT_ATTEMPTS),
        reraise=True,
    )
    def connect_to_head_node() -> None:
        if not ray.is_initialized():
            ray.shutdown()  # Ray rejects a new connection while it holds a lost one
            ray.init(settings.ray_address, **_LOGGING_OPTIONS)

    try:
        connect_to_head_node()
    except Exception as error:
        raise ConnectionError(f"Ray cannot be used: {error}") from None
    return ray


def _start_local_ray(core_count: int | None) -> Any:
    home_directory = _get_ray_home_directory()
    with _override_environment(prepare_local_ray_environment(home_directory)):
        import ray

        if not ray.is_initialized():
            ray.init(
                "local",
                include_dashboard=False,
                num_cpus=core_count,
                num_gpus=0,
                resources={"TPU": 0},  # TPU detection also queries the metadata service
                _node_ip_address="127.0.0.1",
                _temp_dir=str(home_directory / RAY_SESSION_DIRECTORY_NAME),
                **_LOGGING_OPTIONS,
            )
    return ray


@cache
def _get_ray_home_directory() -> Path:
    """Create the private directory and the token of this process's local Ray, once."""
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
    directory = Path(tempfile.mkdtemp(prefix="voxskim-", dir=get_socket_base_directory()))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables`. On exit restore only HOME, because Ray keeps reading the others."""
    home_directory = str(Path.home())
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ["HOME"] = home_directory
