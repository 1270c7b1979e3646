"""`voxskim serve`: assembles the catalog or a worker service from its parts."""

import threading
from functools import partial
from typing import NoReturn

from voxskim import v1
from voxskim.cluster import child_process, worker_api
from voxskim.cluster.health_checks import check_catalog, check_topics
from voxskim.cluster.job_consumer import JobConsumer
from voxskim.cluster.service_process import ServiceProcess
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.process_pool import WorkerPool
from voxskim.infra.rpc.auth import TokenAuthenticator
from voxskim.infra.settings import Settings
from voxskim.infra.storage.s3 import S3Store
from voxskim.workers.registry import JOB_KINDS, WORKER_SERVICES, list_enabled_services
from voxskim.workers.service_hooks import ServiceResources, load_service_hooks


def serve_catalog(settings: Settings) -> NoReturn:
    from voxskim.catalog.relay import KafkaRelay
    from voxskim.catalog.service import Catalog

    process = ServiceProcess("catalog", settings)
    bus, store, wake_event = KafkaBus(settings), S3Store(settings), threading.Event()
    authenticator = TokenAuthenticator(settings, require_user_auth=True)
    catalog = Catalog(
        settings.get_required("database_url"),
        store,
        worker_api.RemoteWorkers(settings),
        job_kinds=JOB_KINDS,
        require_purpose=settings.require_purpose,
        on_job_enqueued=wake_event.set,
        lease_seconds=settings.lease_seconds,
        audit_keys=[key.get_secret_value() for key in settings.audit_keys],
        inbox_retention_days=settings.inbox_retention_days,
        disabled_services=WORKER_SERVICES.keys() - list_enabled_services(settings),
    )

    def initialize() -> None:
        """A database restored from a backup must be reconciled before it is served."""
        catalog.check_readiness()
        catalog.reconcile_after_restore()

    process.run(
        {
            # With its own client, so that it does not queue behind the relay's timeouts.
            "kafka": partial(check_topics, KafkaBus(settings), ["catalog"]),
            "store": store.check_bucket_exists,
            "database": catalog.check_readiness,
        },
        catalog.register_servicers,
        catalog.create_interceptor(authenticator, worker_api.observe_call),
        KafkaRelay(catalog, bus, wake_event, process.stop_event).build_loops(),
        initialize,
    )


def serve_worker(service: str, settings: Settings) -> NoReturn:
    process, hooks = ServiceProcess(service, settings), load_service_hooks(service)
    hooks.validate_settings(settings)
    bus, store = KafkaBus(settings), S3Store(settings)
    catalog_channel = worker_api.create_service_channel(settings, service, "catalog")
    rpc_pool = WorkerPool(settings.direct_workers)  # so that direct calls do not wait for jobs
    warmed_up = threading.Event()
    busy_topics: set[str] = set()
    catalog = v1.JobServiceStub(catalog_channel)
    short_job_consumer, long_job_consumer = (
        JobConsumer(service, long_running, bus, catalog, process.stop_event, busy_topics)
        for long_running in (False, True)
    )

    def warm_up() -> None:
        """Run the models in the processes that will take the first call and the first short job."""
        if not warmed_up.is_set():
            hooks.initialize(settings)
            futures = [short_job_consumer.preload_process()]
            if WORKER_SERVICES[service].rpc_handler:
                futures += [
                    rpc_pool.submit(child_process.preload_service, service)
                    for _ in range(rpc_pool.worker_count)
                ]
            for future in futures:
                future.result()
            warmed_up.set()

    def consume_jobs(consumer: JobConsumer) -> None:
        while not (warmed_up.wait(1) or process.stop_event.is_set()):
            pass
        consumer.run()

    process.run(
        {
            "kafka": partial(check_topics, bus, [service]),
            "store": store.check_bucket_exists,
            "catalog": partial(check_catalog, catalog_channel),
            "engine": warm_up,
            **hooks.build_health_checks(settings),
        },
        partial(worker_api.register_worker_service, service, rpc_pool),
        worker_api.ServiceAuthInterceptor(TokenAuthenticator(settings)),
        [
            partial(consume_jobs, short_job_consumer),
            partial(consume_jobs, long_job_consumer),
            *hooks.build_loops(ServiceResources(bus, store, catalog_channel, process.stop_event)),
        ],
    )
