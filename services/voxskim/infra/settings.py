"""Every setting. Each is read from `VOXSKIM_NAME`, or from a file in `VOXSKIM_SECRETS_DIR`."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, overload

from platformdirs import user_data_path
from pydantic import (
    BeforeValidator,
    Field,
    FilePath,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from voxskim.errors import UsageError

ENV_PREFIX = "VOXSKIM_"


def _split_items(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _split_names(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return json.loads(value)
    return [name for item in re.split(r"[,\n]", value) if (name := item.strip())]


# Not a `type` statement, which would hide `NoDecode` from pydantic-settings.
T = TypeVar("T")
DelimitedList = Annotated[list[T], NoDecode, BeforeValidator(_split_items)]
"""A list whose items are separated by commas or white space."""
NameList = Annotated[list[str], NoDecode, BeforeValidator(_split_names)]
"""Names that may contain spaces: separated by commas or newlines, or as a JSON array."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    # Embedded mode and clients
    home: Path = Field(default_factory=lambda: user_data_path("voxskim"))
    server: str | None = None
    token: SecretStr | None = None

    # Listeners and peers
    listen: str | None = None
    probes: str | None = None
    catalog_address: str = "127.0.0.1:7400"
    ingest_address: str = "127.0.0.1:7401"
    features_address: str = "127.0.0.1:7402"
    training_address: str = "127.0.0.1:7403"
    scoring_address: str = "127.0.0.1:7404"
    transcription_address: str = "127.0.0.1:7405"
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    tls_ca: FilePath | None = None

    # Access
    oidc_issuer: str | None = None
    oidc_ca: FilePath | None = None
    jwt_key: SecretStr | None = None
    jwt_audience: str = "voxskim"
    jwt_subject_claim: str = "sub"
    jwt_groups_claim: str = "groups"
    admins: NameList = []
    admin_groups: NameList = []
    service_keys: DelimitedList[Annotated[SecretStr, Field(min_length=32)]] = []
    audit_keys: DelimitedList[Annotated[SecretStr, Field(min_length=32)]] = []
    require_purpose: bool = False

    # Database
    database_url: SecretStr | None = None

    # Object store
    s3_endpoint: str | None = Field(default=None, pattern=r"^https?://[^/]+/?$")
    s3_bucket: str = "voxskim"
    s3_region: str | None = None
    s3_access_key: SecretStr | None = None
    s3_secret_key: SecretStr | None = None
    s3_session_token: SecretStr | None = None
    s3_web_identity_token_file: FilePath | None = None
    s3_role_arn: str | None = None
    s3_sts_endpoint: str | None = Field(default=None, pattern=r"^https?://[^/]+/?$")
    s3_encryption: Literal["AES256", "aws:kms"] | None = None
    s3_kms_key_id: str | None = None
    s3_ca: FilePath | None = None
    s3_allow_plaintext: bool = False
    inbox_retention_days: PositiveFloat = 30

    # Kafka
    kafka_brokers: DelimitedList[str] = []
    kafka_prefix: str = Field(default="voxskim", pattern=r"^[A-Za-z0-9-]+$")
    kafka_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_ca: FilePath | None = None
    kafka_cert: FilePath | None = None
    kafka_key: FilePath | None = None
    kafka_partitions: PositiveInt = 12
    kafka_replication: PositiveInt | None = None
    kafka_session_seconds: PositiveFloat = 30
    kafka_poll_seconds: PositiveFloat = 300
    upstream_senders: DelimitedList[Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,64}$")]] = []
    upstream_retention_hours: PositiveFloat = 24

    # Ray
    ray_address: str = "local"
    ray_token: SecretStr | None = None
    ray_ca: FilePath | None = None
    ray_cert: FilePath | None = None
    ray_key: FilePath | None = None

    # Workers
    engines: DelimitedList[str] = ["neural"]  # validated by the features service
    models_from_bucket: bool = False
    direct_workers: PositiveInt = 1
    lease_seconds: PositiveFloat = 60
    job_seconds: PositiveFloat = 3600

    # Transcription
    transcription_enabled: bool = False  # whether a cluster runs the service
    transcription_model: str = "small"  # validated by the transcription service
    transcription_device: Literal["cpu", "cuda"] = "cpu"

    # Operation
    drain_seconds: PositiveFloat = 100
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    def get_required(self, field: str) -> str:
        """Return `field` as a string (of a list, the first item). Raise UsageError if unset."""
        if not (value := getattr(self, field)):
            raise UsageError(
                f"{get_env_var_name(field)} is not set. docs/settings.md describes it."
            )
        item = value[0] if isinstance(value, list) else value
        return item.get_secret_value() if isinstance(item, SecretStr) else str(item)

    def is_service_enabled(self, service: str) -> bool:
        """An optional service has a setting `<service>_enabled`."""
        return bool(getattr(self, f"{service}_enabled", True))

    def get_service_address(self, service: str) -> str:
        return str(getattr(self, f"{service}_address"))

    def get_listen_address(self, service: str) -> str:
        return self.listen or self.get_service_address(service)


@overload
def load_settings(**overrides: Any) -> Settings: ...
@overload
def load_settings[S: Settings](settings_class: type[S], /, **overrides: Any) -> S: ...
def load_settings(settings_class: type[Settings] = Settings, /, **overrides: Any) -> Settings:
    overrides["_secrets_dir"] = os.environ.get(f"{ENV_PREFIX}SECRETS_DIR") or None
    try:
        return settings_class(**overrides)
    except ValidationError as error:
        messages = [
            f"{get_env_var_name(str(detail['loc'][0]))}: {detail['msg']}"
            for detail in error.errors()
        ]
        raise UsageError("; ".join(messages)) from None


def get_env_var_name(field: str) -> str:
    return ENV_PREFIX + field.upper()
