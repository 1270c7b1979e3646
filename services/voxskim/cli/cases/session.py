"""A command's connection to the catalog, and the progress and warnings shown for one case."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from voxskim import v1
from voxskim.cli.cases.listing import format_count, print_stdout
from voxskim.cli.output import open_progress_display, print_stderr
from voxskim.client import Client, connect
from voxskim.client.case import CaseClient
from voxskim.client.case.names import is_unknown_key
from voxskim.client.errors import NotFoundError
from voxskim.errors import UsageError, VoxskimError
from voxskim.formats.messages import parse_resource_id
from voxskim.infra.settings import load_settings

if TYPE_CHECKING:
    from voxskim.local.embedded import EmbeddedServer

NO_CASE_ID = "-"  # selects the audit trail of the calls that reached no case

_READER_ROLES = {v1.ROLE_VIEWER, v1.ROLE_ANALYST, v1.ROLE_SUPERVISOR}


@dataclass(frozen=True)
class Session:
    client: Client
    waits_for_jobs: bool  # whether the command waits for the jobs that it starts
    embedded: EmbeddedServer | None = None
    is_quiet: bool = False  # whether progress is hidden

    def open_case(self, case_id: str) -> CaseSession:
        """Return an existing case, with its settings fetched."""
        case = CaseSession(self, case_id)
        if case_id == NO_CASE_ID:
            return CaseSession(self, case_id, v1.Case(name=case.name))
        if not case_id or "/" in case_id:
            raise UsageError(f"{case_id!r} is not a case. Its id comes first, before any files.")
        try:
            case.fetch_settings()
        except NotFoundError as error:
            location = f" The data directory is {load_settings().home}." if self.embedded else ""
            raise UsageError(f"{error} See 'voxskim case list'.{location}") from None
        return case


@contextmanager
def open_session(
    server: str | None,
    purpose: str,
    waits_for_jobs: bool,
    core_count: int | None,
    use_disk_reserve: bool = False,
) -> Iterator[Session]:
    """Connect to the cluster at `server` or `VOXSKIM_SERVER`, or else start an embedded catalog."""
    settings = load_settings()
    if address := server or settings.server:
        token = settings.token.get_secret_value().strip() if settings.token else None
        if token and not (token.isascii() and token.isprintable()):
            raise UsageError(
                "VOXSKIM_TOKEN must contain only printable ASCII, without line breaks."
            )
        with connect(address, token, ca=settings.tls_ca, purpose=purpose) as client:
            yield Session(client, waits_for_jobs)
    else:
        with open_embedded_session(
            purpose, waits_for_jobs, core_count, use_disk_reserve
        ) as session:
            yield session


@contextmanager
def open_embedded_session(
    purpose: str, waits_for_jobs: bool, core_count: int | None, use_disk_reserve: bool = False
) -> Iterator[Session]:
    from sqlalchemy.exc import DBAPIError

    from voxskim.local.embedded import embedded

    try:
        with embedded(
            work=waits_for_jobs, jobs=core_count, use_disk_reserve=use_disk_reserve
        ) as server:
            client = Client(server.channel, purpose=purpose, patience=0)
            yield Session(client, waits_for_jobs, server)
    except DBAPIError as error:  # from opening or closing; errors within a call arrive as statuses
        raise VoxskimError(
            f"The data directory's database cannot be used: {error.orig}."
            " If the disk is full, free some space and repeat the command."
        ) from None


class CaseSession(CaseClient):
    """A `CaseClient` that prints progress and warnings."""

    def __init__(self, session: Session, case_id: str, settings: v1.Case | None = None) -> None:
        super().__init__(session.client, case_id, settings)
        self.session = session

    @property
    def is_readable(self) -> bool:
        return not _READER_ROLES.isdisjoint(self.settings.caller_roles)

    def omit_privileged(self) -> CaseSession:
        """Return the case without its privileged calls, and report how many there are."""
        if v1.ROLE_SUPERVISOR not in self.settings.caller_roles:
            return self
        self.report_omitted_privileged(self.count_privileged(v1.Query()))
        session = replace(self.session, client=self.client.omit_privileged())
        return CaseSession(session, self.id, self.settings)

    def report_omitted_privileged(self, count: int) -> None:
        if count:
            print_stderr(
                f"Left out: {format_count(count, 'privileged recording')}."
                " --include-privileged exports them."
            )

    def check_no_redactions(self, recording_name: str) -> None:
        """Raise UsageError if the call has a redaction, for an output that would not apply it."""
        if self.has_redactions(recording_name):
            raise UsageError(
                f"The call of recording {parse_resource_id(recording_name)} has redactions, which"
                " this command does not apply, so nothing was written. 'voxskim export' applies"
                " them, and --unredacted gives the full content."
            )

    def resolve_party_name(self, text: str) -> str:
        """Return the resource name of the speaker or unknown `text`, for use in a query."""
        if is_unknown_key(text):
            return self.resolve_unknown_name(text)
        speaker = self.resolve_speaker(text)
        if not speaker.speech_seconds:  # an empty result would suggest that the speaker is absent
            print_stderr(f"warning: {text} has no model, so only their confirmed labels are found.")
        return speaker.name

    def report_change(self, change: v1.Change, message: str) -> None:
        """Print `message` with the command that undoes `change`, and wait for the relabelling."""
        change_id = parse_resource_id(change.name)
        print_stdout(f"{message} To take it back: voxskim review undo {self.id} {change_id}")
        self.wait_for_relabelling()

    def wait_for_jobs(
        self, is_done: Callable[[v1.Progress], bool] = lambda progress: progress.idle
    ) -> v1.Progress | None:
        """Show progress until `is_done` accepts it. Return None if this command does not wait."""
        if not (self.session.waits_for_jobs and self.is_readable):
            return None
        total_count = pending_count = 0
        with open_progress_display(self.session.is_quiet) as show_progress:

            def handle_progress(progress: v1.Progress) -> bool:
                nonlocal total_count, pending_count
                total_count = max(total_count, progress.pending_count)
                if progress.pending_count != pending_count:
                    pending_count = progress.pending_count
                    show_progress("Labelling", total_count - pending_count, total_count)
                return is_done(progress)

            progress = self.client.wait(self.name, handle_progress, sleep=self._sleep_between_polls)
        self._warn_about_failed_jobs(progress)
        return progress

    def wait_for_relabelling(self) -> None:
        """Wait until a change of speakers has reached the labels, but not for pending calls."""
        self.wait_for_jobs(lambda progress: progress.idle or not progress.relabelling)

    def warn_if_incomplete(self, progress: v1.Progress | None = None) -> None:
        """Report the unlabelled recordings, so that an empty result is not taken as absence."""
        progress = progress or self.get_progress()
        count_by_state = {
            "pending": progress.pending_count,
            "held": progress.held_count,
            "failed": progress.failed_count,
        }
        if states := [state for state, count in count_by_state.items() if count]:
            counts = ", ".join(f"{count_by_state[state]:,} {state}" for state in states)
            command = f"voxskim recordings {self.id} --state {' --state '.join(states)}"
            print_stderr(f"Recordings not labelled: {counts}. See '{command}'.")
        if not progress.idle:
            print_stderr(
                f"Jobs are pending, so this may change. Run 'voxskim case wait {self.id}'."
            )
        self._warn_about_failed_jobs(progress)

    def _warn_about_failed_jobs(self, progress: v1.Progress) -> None:
        if progress.failed_job_count:
            print_stderr(
                "warning: training or relabelling has failed, so labels may be out of date."
                f" Run 'voxskim case retrain {self.id}'."
            )

    def _sleep_between_polls(self, seconds: float) -> None:
        """Each poll is audited, so poll rarely when an embedded server can signal completion."""
        if server := self.session.embedded:
            timeout_seconds = max(seconds, 1) * (1 if sys.stderr.isatty() else 5)
            is_idle = server.wait_until_idle(timeout_seconds, self.settings.uid)
            seconds = seconds / 20 if is_idle else 0
        time.sleep(seconds)
