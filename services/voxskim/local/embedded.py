"""The whole product in one process, on a data directory."""

import os
import pwd
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc
from sqlalchemy import URL

from voxskim.audio.discovery import StrPath
from voxskim.catalog.archive.importing import discard_aborted_imports
from voxskim.catalog.service import Catalog
from voxskim.errors import UsageError, VoxskimError
from voxskim.infra.process_pool import WorkerPool
from voxskim.infra.rpc.channels import create_channel
from voxskim.infra.rpc.identity import Authenticator, Identity
from voxskim.infra.rpc.server import start_server
from voxskim.infra.settings import load_settings
from voxskim.infra.storage.object_store import FileSystemStore
from voxskim.local import data_directory
from voxskim.local.embedded_runner import STORAGE_ERRORS, EmbeddedJobRunner
from voxskim.local.instance_lock import acquire_instance_lock
from voxskim.workers.dispatch import LocalWorkers
from voxskim.workers.registry import JOB_KINDS

_STALL_CHECK_INTERVAL_SECONDS = 10


@dataclass(frozen=True)
class EmbeddedServer:
    address: str  # a socket that only this user can reach
    channel: grpc.Channel
    catalog: Catalog
    home: Path
    identity: Identity  # of the operating-system user
    _runner: EmbeddedJobRunner

    def wait_until_idle(
        self, timeout_seconds: float | None = None, case_uid: str | None = None
    ) -> bool:
        """Wait until `case_uid`, or every case, has no unfinished job. Return False on timeout.

        Raises VoxskimError if such a job is blocked by missing models or a full disk.
        """
        return self._runner.wait_until_idle(timeout_seconds, case_uid)

    def report_stalls(self, report: Callable[[str], object], stop_event: threading.Event) -> None:
        """Until `stop_event` is set, pass each new error that blocks jobs to `report`."""
        last_message = ""
        while not stop_event.wait(_STALL_CHECK_INTERVAL_SECONDS):
            try:
                self.wait_until_idle(0)
            except VoxskimError as error:
                if str(error) != last_message:
                    last_message = str(error)
                    report(f"warning: labelling is blocked. {error}")


@contextmanager
def embedded(
    home: StrPath | None = None,
    *,
    work: bool = True,
    jobs: int | None = None,
    authenticator: Authenticator | None = None,
    use_disk_reserve: bool = False,
) -> Iterator[EmbeddedServer]:
    """Serve the catalog on `home`, or on `VOXSKIM_HOME`, as the operating-system user.

    With `work`, jobs run in the background on `jobs` cores. Unfinished jobs stay queued on exit.
    `use_disk_reserve` is for a session that erases: it makes room for that on a full disk.
    """
    settings = load_settings()
    home = Path(home or settings.home).expanduser().absolute()
    data_directory.check_local_file_system(home)
    with ExitStack() as stack:
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if use_disk_reserve:
                data_directory.release_disk_reserve(home)
            instance_lock = stack.enter_context(acquire_instance_lock(home))
            audit_keys = [key.get_secret_value() for key in settings.audit_keys]
            audit_keys = audit_keys or [data_directory.load_audit_key(home)]
        except OSError as error:
            raise UsageError(
                f"The data directory {home} cannot be used: {error.strerror}. Set VOXSKIM_HOME."
            ) from None
        store = FileSystemStore(home / "objects")
        # Direct calls have their own processes, so that they do not wait behind jobs.
        rpc_pool = WorkerPool(jobs)
        catalog = Catalog(
            _build_sqlite_url(home / "catalog.db"),
            store,
            LocalWorkers(store, rpc_pool),
            job_kinds=JOB_KINDS,
            audit_keys=audit_keys,
            require_purpose=settings.require_purpose,
            on_job_enqueued=lambda: runner.notify_work_available(),
        )
        stack.callback(catalog.close)
        runner = EmbeddedJobRunner(catalog, store, instance_lock, jobs)
        catalog.migrate_database()
        stack.callback(catalog.back_up_safeguards)  # no maintenance runs after the last command
        with suppress(*STORAGE_ERRORS):  # on a full disk, an erasure must still be possible
            data_directory.replenish_disk_reserve(home)
            catalog.reconcile_after_restore()
            discard_aborted_imports(catalog.resources, instance_lock.is_only_instance)
            runner.reclaim_orphaned_jobs()
        if work:
            stack.enter_context(runner)
        identity = Identity(_get_user_name(), is_admin=True)
        interceptor = catalog.create_interceptor(authenticator or (lambda metadata: identity))
        server = start_server(instance_lock.address, catalog.register_servicers, [interceptor])
        stack.callback(server.stop)
        stack.callback(rpc_pool.kill)  # first, because `stop` waits for the handlers that use it
        channel = stack.enter_context(create_channel(server.address))
        yield EmbeddedServer(server.address, channel, catalog, home, identity, runner)


def _build_sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def _get_user_name() -> str:
    """`getpass.getuser` is unsuitable, because it trusts environment variables."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in many containers
        return f"uid-{os.getuid()}"
