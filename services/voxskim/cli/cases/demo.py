"""`voxskim demo`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.access import build_initial_grants
from voxskim.cli.cases.add import add_recordings
from voxskim.cli.cases.command import create_command_group
from voxskim.cli.cases.enroll import enroll_speakers
from voxskim.cli.cases.listing import print_stdout
from voxskim.cli.cases.search import search_recordings
from voxskim.cli.cases.session import CaseSession, Session, open_embedded_session
from voxskim.cli.cases.transcript_progress import wait_for_transcription
from voxskim.cli.cases.unknowns import list_unknowns
from voxskim.cli.options import JobsOption
from voxskim.cli.output import print_stderr
from voxskim.cli.skim import skim_recordings
from voxskim.client.errors import ExistsError
from voxskim.client.moments import to_timestamp
from voxskim.engines.defaults import DEFAULT_ENGINE, OFFLINE_ENGINE
from voxskim.errors import ModelsUnavailableError, UsageError
from voxskim.infra.settings import load_settings
from voxskim.sample import SAMPLE

app = create_command_group()

_AUTHORITY_REFERENCE = "the sample of voxskim demo"
_AUTHORITY_VALIDITY = timedelta(days=3650)
_TRANSCRIBED_CALL, _SEARCHED_WORD = "call1.wav", "extension"
_ENGINE_HELP = f"Default: {DEFAULT_ENGINE} if its models are available, or else {OFFLINE_ENGINE}."


@app.command("demo")
def run_demo(
    engine: Annotated[
        str | None, typer.Option("--engine", metavar="E", description=_ENGINE_HELP)
    ] = None,
    core_count: JobsOption = None,
) -> None:
    """Skim five sample calls that come with voxskim, then put them in a case and search it."""
    print_stderr(
        "Five calls staged from Asterisk's voice prompts. Three of the five voices are enrolled."
    )
    print_stderr(f"The files and their credits (CREDITS.md) are in {SAMPLE}")
    try:
        _run_demo_steps(engine or DEFAULT_ENGINE, core_count)
    except ModelsUnavailableError as error:
        if engine:
            raise
        typer.echo(error, err=True)
        print_stderr(
            f"The demo goes on with the {OFFLINE_ENGINE} engine,"
            " which gets some of these calls wrong."
        )
        _run_demo_steps(OFFLINE_ENGINE, core_count)


def _run_demo_steps(engine: str, core_count: int | None) -> None:
    """Skim the sample, load it into an embedded case (never a cluster's), and query that case."""
    calls, speakers, manifest = SAMPLE / "calls", SAMPLE / "speakers", SAMPLE / "calls.csv"
    skim_recordings([calls], speakers, [manifest], engine, core_count=core_count)
    with open_embedded_session("demo", True, core_count) as session:
        case = _open_demo_case(session, engine)
        _print_step(f"A case keeps its results. The same files go into the case {case.id!r}.")
        _print_step(f"$ voxskim enroll {case.id} --speakers speakers")
        enroll_speakers(case, speakers_directory=speakers)
        _print_step(f"$ voxskim add {case.id} calls --manifest calls.csv")
        add_recordings(case, [calls], [manifest])
        from_date, to_date = "2026-03-01", "2026-03-05"
        _print_step(
            f"$ voxskim search {case.id} --with core-en --with core-fr"
            f" --from {from_date} --to {to_date}"
        )
        search_recordings(case, all_of=["core-en", "core-fr"], from_date=from_date, to_date=to_date)
        _print_step(f"$ voxskim unknowns {case.id}")
        list_unknowns(case)
        _demonstrate_word_search(case)
        _print_step("To label your own calls: voxskim skim YOUR_CALLS --speakers YOUR_SPEAKERS")
        print_stdout(f"To remove this case:     voxskim case erase {case.id}")
        print_stdout(f"To open it in a browser: voxskim console {case.id}")


def _demonstrate_word_search(case: CaseSession) -> None:
    """Transcribe one call and search it, if the recognizer's model is available."""
    from voxskim.engines.whisper.models import prepare_model

    _print_step(f"$ voxskim transcript request {case.id} --recording {_TRANSCRIBED_CALL}")
    try:
        prepare_model(load_settings().transcription_model)
    except ModelsUnavailableError as error:
        typer.echo(error, err=True)
        print_stderr("The demo goes on without the search by words.")
        return
    case.transcribe_recordings([case.resolve_recording_name(_TRANSCRIBED_CALL)])
    wait_for_transcription(case)
    _print_step(f"$ voxskim search {case.id} --says {_SEARCHED_WORD}")
    search_recordings(case, says=_SEARCHED_WORD)


def _print_step(line: str) -> None:
    print_stdout("")
    print_stdout(line)


def _open_demo_case(session: Session, engine: str) -> CaseSession:
    """Create the demo's case for `engine`, or reuse the one from an earlier run."""
    case_id = "demo" if engine == DEFAULT_ENGINE else f"demo-{engine}"
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    settings = v1.Case(
        display_name="Sample calls",
        authority=v1.Authority(
            reference=_AUTHORITY_REFERENCE, expire_time=to_timestamp(midnight + _AUTHORITY_VALIDITY)
        ),
        phone_region="US",
        setup=v1.Setup(engine=engine),
    )
    case = CaseSession(session, case_id)
    try:
        settings = case.create_case(settings, build_initial_grants(session, None))
    except ExistsError:
        case = session.open_case(case_id)
        settings = case.settings
    if settings.authority.reference != _AUTHORITY_REFERENCE or settings.state != v1.Case.STATE_OPEN:
        raise UsageError(
            f"The case {case_id!r} is not the demo's open case, so it is left alone."
            " Set VOXSKIM_HOME to another directory for the demo."
        )
    return case
