"""`voxskim case wait`, `retrain` and `move`."""

from typing import Annotated

import typer

from voxskim.cli import options
from voxskim.cli.cases.command import create_command_group, register_command, translate_read_errors
from voxskim.cli.cases.listing import print_stdout
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.cases.transcript_progress import wait_for_transcription
from voxskim.cli.output import print_stderr
from voxskim.errors import UsageError

app = create_command_group()


@register_command(app, "wait", starts_jobs=True)
def wait_for_case(case: CaseSession) -> None:
    """Finish the jobs left by an interruption or by --no-wait."""
    if not case.is_readable:
        raise UsageError(f"Waiting for {case.id} requires the viewer, analyst or supervisor role.")
    if case.wait_for_jobs():
        wait_for_transcription(case)
        print_stdout(f"{case.id} has no work left.")


@register_command(app, "retrain", starts_jobs=True)
def retrain_case(case: CaseSession) -> None:
    """Retrain every speaker's model, and relabel the recordings."""
    case.retrain_case()
    _wait_for_training(case, f"Retrained {case.id}.")


@register_command(app, "move", starts_jobs=True)
def move_case(
    case: CaseSession,
    engine: Annotated[
        str,
        typer.Option(
            "--engine", metavar="E", description="Another engine, or the current one to upgrade it."
        ),
    ] = "",
    method: options.MethodOption = None,
    fitted_path: options.FittedOption = None,
) -> None:
    """Move a case to another engine, method or fitted parameters.

    Without options, it corrects outdated scores by moving to this version of the case's engine.
    Turns, unknowns and analysts' decisions are kept. Proposed labels may change.
    """
    if not (engine or method or fitted_path):
        if not case.settings.scores_outdated:
            raise UsageError("Give --engine, --method or --fitted.")
        engine = case.settings.setup.engine
    fitted = b""
    if fitted_path:
        with translate_read_errors(fitted_path):
            fitted = fitted_path.read_bytes()
    setup = case.move_case(engine=engine, method=method or "", fitted=fitted).setup
    _wait_for_training(case, f"{case.id} now uses the {setup.engine} engine and {setup.method}.")


def _wait_for_training(case: CaseSession, success_message: str) -> None:
    if not (progress := case.wait_for_jobs()):
        print_stdout("The work is queued.")
        return
    failed_speakers = [
        speaker for speaker in case.list_speakers() if speaker.state == speaker.STATE_FAILED
    ]
    for speaker in failed_speakers:
        print_stderr(f"failed: {speaker.display_name} cannot be recognized: {speaker.reason}")
    if not progress.failed_job_count:
        print_stdout(success_message)
    if failed_speakers or progress.failed_job_count:
        raise typer.Exit(1)
