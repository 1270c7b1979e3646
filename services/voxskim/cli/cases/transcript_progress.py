"""Waiting for a case's transcription, which `CaseSession.wait_for_jobs` leaves out."""

import time

from voxskim import v1
from voxskim.cli.cases.listing import format_count
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.output import open_progress_display, print_stderr

_FIRST_POLL_INTERVAL_SECONDS = 0.2
_MAX_POLL_INTERVAL_SECONDS = 10  # each poll is audited
_POLL_BACKOFF_FACTOR = 1.5


def finish_case_transcription(case: CaseSession) -> None:
    """Report pending transcription after labelling. A cluster continues it without this process."""
    if case.is_readable:
        wait_for_transcription(case, waits=case.session.embedded is not None)


def wait_for_transcription(case: CaseSession, waits: bool = True) -> int:
    """Wait unless `waits` is False or --no-wait was given. Return the count of new failures."""
    initial = progress = case.get_transcription_progress()
    if progress.pending_count and waits and case.session.waits_for_jobs:
        progress = _poll_until_done(case, progress)
    if progress.pending_count:
        print_stderr(
            f"Transcription is pending for {format_count(progress.pending_count, 'recording')}."
            f" See 'voxskim transcript status {case.id}'."
        )
    if progress.failed_count:
        print_stderr(
            f"warning: transcription failed for {format_count(progress.failed_count, 'recording')}:"
            f" {progress.failure_reason} Labels are not affected."
            f" To retry, run 'voxskim transcript request {case.id}' with the same conditions."
        )
    return max(progress.failed_count - initial.failed_count, 0)


def _poll_until_done(
    case: CaseSession, progress: v1.TranscriptionProgress
) -> v1.TranscriptionProgress:
    total_count, interval_seconds = progress.pending_count, _FIRST_POLL_INTERVAL_SECONDS
    with open_progress_display(case.session.is_quiet) as show_progress:
        show_progress("Transcribing", 0, total_count)
        while pending_count := progress.pending_count:
            if server := case.session.embedded:  # it returns early, and raises for a full disk
                if server.wait_until_idle(_MAX_POLL_INTERVAL_SECONDS, case.settings.uid):
                    show_progress("Transcribing", total_count, total_count)
                    return case.get_transcription_progress()
            else:
                time.sleep(interval_seconds)
                interval_seconds = min(
                    interval_seconds * _POLL_BACKOFF_FACTOR, _MAX_POLL_INTERVAL_SECONDS
                )
            progress = case.get_transcription_progress()
            total_count = max(total_count, progress.pending_count)
            if progress.pending_count != pending_count:
                show_progress("Transcribing", total_count - progress.pending_count, total_count)
    return progress
