"""Creating the schema, the bucket and the topics that the services require."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import tenacity

from voxskim.catalog.db.database import Database
from voxskim.engines.model_store import ModelFile
from voxskim.engines.registry import MODEL_FILES
from voxskim.engines.whisper.files import DIGIT_MODEL
from voxskim.engines.whisper.models import get_model_files
from voxskim.errors import ModelsUnavailableError, VoxskimError
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.topic_configs import reconcile_topics
from voxskim.infra.settings import Settings, load_settings
from voxskim.infra.storage.s3 import S3Store
from voxskim.workers.model_bucket import upload_models
from voxskim.workers.registry import list_enabled_services

_RETRY_INTERVAL_SECONDS = 1


def initialize_cluster(
    timeout_seconds: float, *, create_topics: bool, create_bucket: bool, include_models: bool
) -> Iterator[str]:
    """Yield a message per completed step. Wait up to `timeout_seconds` in all for the servers."""
    settings, deadline = load_settings(), time.monotonic() + timeout_seconds
    with closing(Database(settings.get_required("database_url"))) as database:
        _retry_until(deadline, "The database", database.migrate_schema)
    yield "The database is migrated."
    if create_bucket:
        _retry_until(deadline, "The object store", S3Store(settings).create_bucket)
        yield f"The bucket {settings.s3_bucket} is there."
    if include_models:
        yield _upload_cluster_models(settings, deadline)
    if create_topics:
        with closing(KafkaBus(settings)) as bus:
            services = list_enabled_services(settings)
            changes = _retry_until(deadline, "Kafka", lambda: reconcile_topics(bus, services))
        yield f"The topics are there; {len(changes.changed_topics)} of them are new or changed."
        for topic, error in changes.errors_by_topic.items():
            yield f"Cannot change the settings of {topic}, which needs AlterConfigs: {error}"


def _upload_cluster_models(settings: Settings, deadline: float) -> str:
    def upload_files(models: Sequence[ModelFile]) -> None:
        _retry_until(deadline, "The object store", lambda: upload_models(S3Store(settings), models))

    upload_files(MODEL_FILES)
    if settings.transcription_enabled:
        upload_files(get_model_files(settings.transcription_model))
    try:
        upload_files(get_model_files(DIGIT_MODEL))
    except ModelsUnavailableError as error:  # an offline cluster without telephony needs no copy
        return f"The models are in the bucket, except that for callers' challenges: {error}"
    return "The models are in the bucket."


def _retry_until[T](deadline: float, dependency: str, operation: Callable[[], T]) -> T:
    """Retry any error but a VoxskimError until `time.monotonic()` reaches `deadline`."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Exception)
        & tenacity.retry_if_not_exception_type(VoxskimError),
        stop=tenacity.stop_after_delay(deadline - time.monotonic()),
        wait=tenacity.wait_fixed(_RETRY_INTERVAL_SECONDS),
    )
    try:
        return retrying(operation)
    except tenacity.RetryError as error:
        cause = error.last_attempt.exception()
        raise VoxskimError(f"{dependency} cannot be used: {cause}") from None
