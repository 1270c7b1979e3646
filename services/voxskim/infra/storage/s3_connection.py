"""The region, credentials, encryption and transport of the S3 client."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.credentials.credentials import Credentials
from minio.credentials.providers import Provider, StaticProvider, WebIdentityProvider
from minio.sse import Sse, SseKMS, SseS3

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import is_loopback
from voxskim.infra.settings import Settings, get_env_var_name
from voxskim.infra.tls import create_client_ssl_context

_DEFAULT_REGION = "us-east-1"
_AWS_DOMAIN_PATTERN = re.compile(r".+\.(amazonaws\.com(?:\.cn)?)")
_AWS_REGION_PATTERN = re.compile(r"[.-]([a-z]{2}(?:-gov)?-[a-z]+-\d+)\.(?:vpce\.)?amazonaws\.")
_LEGACY_AWS_HOST_PATTERN = re.compile(r"^s3-(?=[a-z]{2}-[a-z]+-\d+\.amazonaws\.com$)")


def create_s3_client(settings: Settings) -> Minio:
    """Credentials come from `settings` only: no metadata service or profile is consulted."""
    endpoint = urlsplit(_get_endpoint_url(settings, "s3_endpoint").lower())
    http_client = urllib3.PoolManager(
        maxsize=16,
        timeout=urllib3.Timeout(connect=5, read=60),
        retries=urllib3.Retry(2, backoff_factor=0.2, status_forcelist=[500, 502, 503, 504]),
        ssl_context=create_client_ssl_context(settings.s3_ca),
    )
    region, credentials = resolve_region(settings), _create_provider(settings, http_client)
    try:
        return Minio(
            # The client would turn s3-REGION into s3-REGION.REGION.
            _LEGACY_AWS_HOST_PATTERN.sub("s3.", endpoint.netloc),
            secure=endpoint.scheme == "https",
            region=region,
            credentials=credentials,
            http_client=http_client,
        )
    except ValueError as error:
        raise UsageError(f"VOXSKIM_S3_ENDPOINT or VOXSKIM_S3_REGION is invalid: {error}") from None


def resolve_region(settings: Settings) -> str:
    """Return the endpoint's region if it names one. For AWS, the region decides the host name."""
    match = _AWS_REGION_PATTERN.search(_get_s3_host(settings))
    if match and settings.s3_region not in (None, match[1]):
        raise UsageError(
            f"VOXSKIM_S3_ENDPOINT is in the region {match[1]}, but VOXSKIM_S3_REGION is"
            f" {settings.s3_region}. Unset VOXSKIM_S3_REGION, or correct one of them."
        )
    return match[1] if match else settings.s3_region or _DEFAULT_REGION


def build_server_side_encryption(settings: Settings) -> Sse | None:
    if (settings.s3_encryption == "aws:kms") != bool(settings.s3_kms_key_id):
        raise UsageError("Set both VOXSKIM_S3_ENCRYPTION=aws:kms and VOXSKIM_S3_KMS_KEY_ID.")
    if settings.s3_kms_key_id:
        return SseKMS(settings.s3_kms_key_id, {})
    return SseS3() if settings.s3_encryption else None


def _get_s3_host(settings: Settings) -> str:
    return urlsplit(settings.get_required("s3_endpoint")).hostname or ""


def _get_endpoint_url(settings: Settings, field: str) -> str:
    url = settings.get_required(field)
    parts = urlsplit(url)
    if parts.scheme == "http" and not (is_loopback(parts.netloc) or settings.s3_allow_plaintext):
        raise UsageError(
            f"{get_env_var_name(field)} is {url}, which is beyond loopback and has no TLS."
            " Use https://, or set VOXSKIM_S3_ALLOW_PLAINTEXT=true on a private network."
        )
    return url


def _create_provider(settings: Settings, http_client: urllib3.PoolManager) -> Provider:
    if not (token_path := settings.s3_web_identity_token_file):
        if settings.s3_role_arn:
            raise UsageError("VOXSKIM_S3_ROLE_ARN needs VOXSKIM_S3_WEB_IDENTITY_TOKEN_FILE.")
        return StaticProvider(
            settings.get_required("s3_access_key"),
            settings.get_required("s3_secret_key"),
            settings.get_required("s3_session_token") if settings.s3_session_token else None,
        )
    if settings.s3_access_key:
        raise UsageError(
            "Set either VOXSKIM_S3_ACCESS_KEY or VOXSKIM_S3_WEB_IDENTITY_TOKEN_FILE, not both."
        )
    provider = WebIdentityProvider(
        jwt_provider_func=partial(_read_web_identity_token, token_path),
        sts_endpoint=_resolve_sts_url(settings),
        role_arn=settings.s3_role_arn,
        role_session_name="voxskim",
        http_client=http_client,
    )
    return _RedactingProvider(provider.retrieve)


def _resolve_sts_url(settings: Settings) -> str:
    if settings.s3_sts_endpoint:
        return _get_endpoint_url(settings, "s3_sts_endpoint")
    if match := _AWS_DOMAIN_PATTERN.fullmatch(_get_s3_host(settings)):
        return f"https://sts.{resolve_region(settings)}.{match[1]}"
    return settings.get_required("s3_endpoint")


def _read_web_identity_token(token_path: Path) -> dict[str, str]:
    """The file is read for each exchange, because the kubelet rotates it."""
    return {"access_token": token_path.read_text().strip()}


class _RedactingProvider(Provider):
    """Replaces the errors of an STS exchange, which quote a URL that contains the token."""

    def __init__(self, retrieve_credentials: Callable[[], Credentials]) -> None:
        self._retrieve_credentials = retrieve_credentials

    def retrieve(self) -> Credentials:
        try:
            return self._retrieve_credentials()
        except (ValueError, SyntaxError, OSError, urllib3.exceptions.HTTPError) as error:
            status = re.search(r"HTTP status code \d+$", str(error))
            cause = status[0] if status else getattr(error, "reason", type(error).__name__)
            raise ConnectionError(
                f"STS gives no credentials for the web identity token: {cause}"
            ) from None
