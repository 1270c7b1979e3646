"""`voxskim doctor`: tests each setting in use against the resource that it names."""

import difflib
import os
import secrets
import ssl
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from cryptography import x509

from voxskim.errors import UsageError
from voxskim.infra.rpc.channels import check_peer
from voxskim.infra.rpc.server import validate_listener_config
from voxskim.infra.settings import ENV_PREFIX, Settings, get_env_var_name, load_settings
from voxskim.workers.features.hooks import check_engines
from voxskim.workers.registry import WORKER_SERVICES, list_enabled_services
from voxskim.workers.service_hooks import load_service_hooks

type DiagnosticChecks = dict[str, Callable[[], object]]

_SERVICES = ("catalog", *WORKER_SERVICES)
_MIN_CERTIFICATE_DAYS = 7


def run_diagnostics(service: str | None) -> Iterator[tuple[str, str | None]]:
    """Yield each check's name, and its error message or None."""
    if service not in (None, *_SERVICES):
        raise UsageError(f"There is no service {service!r}. They are {', '.join(_SERVICES)}.")
    settings = load_settings()
    checks: DiagnosticChecks = {"settings": _check_spelling}
    if service or settings.kafka_brokers or settings.database_url or settings.s3_endpoint:
        checks |= _build_cluster_checks(settings, service)
    elif not settings.server:
        checks |= {"data folder": partial(_check_data_directory, settings)}
        checks |= {"engines": partial(check_engines, settings)}
    if settings.server and not service:
        checks["server"] = partial(_check_server, settings)
    for name, check in checks.items():
        try:
            check()
        except Exception as error:
            yield name, " ".join(str(error).split()) or type(error).__name__
        else:
            yield name, None


def _build_cluster_checks(settings: Settings, service: str | None) -> DiagnosticChecks:
    from voxskim.cluster.health_checks import check_catalog, check_topics
    from voxskim.cluster.worker_api import create_service_channel
    from voxskim.infra.kafka.bus import KafkaBus
    from voxskim.infra.rpc.auth import TokenAuthenticator

    services = [service] if service else _list_peers(settings, None)
    checks: DiagnosticChecks = {
        "service keys": partial(settings.get_required, "service_keys"),
        "kafka": lambda: check_topics(KafkaBus(settings), services),
        "store": partial(_check_store, settings),
    }
    if settings.tls_cert or service:
        checks["listener"] = partial(_check_listener, settings, service or "catalog")
    if "catalog" in services:
        checks["database"] = partial(_check_database, settings)
        checks["sign-in"] = lambda: TokenAuthenticator(
            settings, require_user_auth=True
        ).check_signing_keys()
    for name in services:
        if name in WORKER_SERVICES:
            checks |= load_service_hooks(name).build_diagnostics(settings)
    for peer in _list_peers(settings, service):
        check = check_catalog if peer == "catalog" else check_peer
        checks[peer] = partial(check, create_service_channel(settings, "doctor", peer))
    return checks


def _list_peers(settings: Settings, service: str | None) -> list[str]:
    """Return the services that `service` calls; for None, all that are enabled."""
    if service is None:
        return ["catalog", *list_enabled_services(settings)]
    return ["catalog"] if service in WORKER_SERVICES else list_enabled_services(settings)


def _check_spelling() -> None:
    """Report only near matches, because other programs may use the prefix too."""
    known_names = [
        get_env_var_name(field).removeprefix(ENV_PREFIX) for field in Settings.model_fields
    ]
    known_names += ["MODELS", "PRECISION", "SECRETS_DIR"]
    for name in (
        name.removeprefix(ENV_PREFIX) for name in os.environ if name.startswith(ENV_PREFIX)
    ):
        if name not in known_names and (
            close_matches := difflib.get_close_matches(name, known_names, 1, 0.85)
        ):
            raise UsageError(
                f"{ENV_PREFIX}{name} is not a setting. Did you mean {ENV_PREFIX}{close_matches[0]}?"
            )


def _check_data_directory(settings: Settings) -> None:
    home = settings.home.expanduser().absolute()
    existing_directory = next(path for path in (home, *home.parents) if path.exists())
    tempfile.TemporaryFile(dir=existing_directory).close()
    for path in home / "catalog.db", home / "objects":
        if path.exists() and path.stat().st_mode & home.stat().st_mode & 0o044:
            raise UsageError(f"other users can read {path}: run chmod go= {home}")


def _check_server(settings: Settings) -> None:
    from voxskim import v1
    from voxskim.client import connect

    client = connect(
        settings.get_required("server"), settings.get_required("token"), ca=settings.tls_ca
    )
    client.cases.GetCaller(v1.GetCallerRequest(), timeout=10)


def _check_listener(settings: Settings, service: str) -> None:
    address = settings.get_listen_address(service)
    validate_listener_config(address, settings.tls_cert, settings.tls_key)
    if settings.tls_cert:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key)
        expiry = x509.load_pem_x509_certificate(settings.tls_cert.read_bytes()).not_valid_after_utc
        if expiry < datetime.now(UTC) + timedelta(days=_MIN_CERTIFICATE_DAYS):
            raise UsageError(f"the certificate expires on {expiry:%Y-%m-%d}")


def _check_store(settings: Settings) -> None:
    """`delete` also tests the permissions to list and delete versions, which erasure needs."""
    from voxskim.infra.storage.s3 import S3Store

    store, key = S3Store(settings), f"cases/doctor/{secrets.token_hex(8)}"
    store.check_bucket_exists()
    store.put(key, b"doctor")
    store.get(key)
    store.delete(key)


def _check_database(settings: Settings) -> None:
    from voxskim.catalog.db.database import Database

    Database(settings.get_required("database_url")).check_schema_revision()
