"""The catalog's entry point, for both the embedded mode and the cluster."""

import logging
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

import grpc

from voxskim import v1
from voxskim.catalog import object_deletion, servicers
from voxskim.catalog.archive import restoring
from voxskim.catalog.audit.chain import sign_existing_trails
from voxskim.catalog.audit.unauthenticated import UnauthenticatedCallAuditor
from voxskim.catalog.cases import expiry
from voxskim.catalog.db.database import Database
from voxskim.catalog.interceptor import OUTAGE_ERRORS, AuthorizationInterceptor, CallObserver
from voxskim.catalog.jobs.queue import JobQueue
from voxskim.catalog.labels.privilege import upgrade_case_privilege
from voxskim.catalog.resources import CatalogResources
from voxskim.catalog.retention import abandoned_objects, purge, safeguards
from voxskim.catalog.worker_client import WorkerClient
from voxskim.infra.audit_keys import AuditKeys
from voxskim.infra.job_kind import JobKind
from voxskim.infra.rpc.identity import Authenticator
from voxskim.infra.storage.object_store import DeletionError, ObjectStore

_AGE_SWEEP_INTERVAL_SECONDS = 3600
_logger = logging.getLogger(__name__)


class Catalog:
    def __init__(
        self,
        database_url: str,
        store: ObjectStore,
        workers: WorkerClient,
        require_purpose: bool = False,
        on_job_enqueued: Callable[[], object] = lambda: None,
        lease_seconds: float = 60,
        *,
        job_kinds: Mapping[str, JobKind],
        disabled_services: Collection[str] = (),
        audit_keys: Sequence[str] = (),
        inbox_retention_days: float | None = None,
    ) -> None:
        """`on_job_enqueued` is called after each commit that makes a job available.

        Without `audit_keys`, trails are not signed. Without `inbox_retention_days`, maintenance
        does not search the store for abandoned objects.
        """
        self.resources = CatalogResources(
            Database(database_url),
            store,
            workers,
            job_kinds,
            on_job_enqueued,
            disabled_services,
            AuditKeys(audit_keys),
        )
        self.job_queue = JobQueue(self.resources, lease_seconds)
        self._require_purpose = require_purpose
        self._unauthenticated_auditor = UnauthenticatedCallAuditor(self.resources)
        self._inbox_retention_days = inbox_retention_days
        self._last_age_sweep_time = -math.inf
        self._failing_steps: set[str] = set()

    def migrate_database(self) -> None:
        self.resources.database.migrate_schema()
        upgrade_case_privilege(self.resources)

    def check_readiness(self) -> None:
        """Raise unless the database is up and migrated."""
        self.resources.database.check_schema_revision()

    def register_servicers(self, server: grpc.Server) -> list[str]:
        """Add the servicers, and return their full names. They need `create_interceptor`."""
        return servicers.register_services(server, self.job_queue)

    def create_interceptor(
        self, authenticator: Authenticator, observe_call: CallObserver | None = None
    ) -> grpc.ServerInterceptor:
        return AuthorizationInterceptor(
            self.resources,
            authenticator,
            self._require_purpose,
            self._unauthenticated_auditor,
            observe_call,
        )

    def run_maintenance(self, requeue_expired: bool = True) -> list[v1.Job]:
        """Run the periodic tasks. Every replica may call this, every few seconds.

        Return the jobs that have failed permanently because their last lease expired.
        """
        resources, run_step = self.resources, self._run_maintenance_step
        run_step("audit summary", self._unauthenticated_auditor.flush_summary)
        run_step("expiry", lambda: expiry.expire_cases(resources))
        run_step("retention", lambda: expiry.apply_retention_policy(resources))
        run_step("erasure", lambda: purge.purge_pending_erasures(resources))
        self.back_up_safeguards()
        run_step("object deletion", self._delete_due_objects)
        is_sweep_due = time.monotonic() > self._last_age_sweep_time + _AGE_SWEEP_INTERVAL_SECONDS
        if self._inbox_retention_days and is_sweep_due:
            self._last_age_sweep_time = time.monotonic()
            age = timedelta(days=self._inbox_retention_days)
            run_step(
                "inbox", lambda: abandoned_objects.delete_unclaimed_inbox_objects(resources, age)
            )
            run_step("stale uploads", lambda: abandoned_objects.abort_stale_uploads(resources))
        return self.job_queue.requeue_expired_jobs() if requeue_expired else []

    def back_up_safeguards(self) -> None:
        """Copy the changed marks, redactions, grants and holds to the store, for a restore."""
        self._run_maintenance_step(
            "safeguards", lambda: safeguards.back_up_changed_safeguards(self.resources)
        )

    def reconcile_after_restore(self) -> None:
        """Bring a database from a backup or an older version up to date, before it is served."""
        sign_existing_trails(self.resources)
        upgrade_case_privilege(self.resources)
        restoring.reconcile_restored_database(self.resources)
        self._run_maintenance_step("erasure", lambda: purge.purge_pending_erasures(self.resources))

    def _run_maintenance_step(self, name: str, step: Callable[[], object]) -> None:
        """A step that fails is repeated in the next run, and does not stop the other steps."""
        try:
            step()
        except Exception as error:
            if name not in self._failing_steps:
                self._failing_steps.add(name)
                # The text of other errors may quote a path or a value.
                is_store_error = isinstance(error, DeletionError | ConnectionError)
                cause = str(error) if is_store_error else type(error).__name__
                _logger.error("The maintenance step %r fails, and is retried: %s", name, cause)
        else:
            self._failing_steps.discard(name)

    def _delete_due_objects(self) -> None:
        if failed_keys := object_deletion.delete_due_objects(self.resources):
            raise DeletionError(f"the object store did not delete {min(failed_keys)}")

    def close(self) -> None:
        with suppress(*OUTAGE_ERRORS):
            self._unauthenticated_auditor.flush_summary(force=True)
        self.resources.database.close()
