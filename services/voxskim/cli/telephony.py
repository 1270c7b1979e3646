"""`voxskim serve telephony`."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim.cli import options
from voxskim.cli.cases import PurposeOption, ServerOption


def run_telephony(
    context: typer.Context,
    case_id: Annotated[
        str | None, typer.Argument(metavar="CASE", description="The case whose speakers may call.")
    ] = None,
    listen_address: Annotated[
        str | None,
        typer.Option(
            "--listen", metavar="HOST:PORT", description="FastAGI address. Default: 127.0.0.1:4573."
        ),
    ] = None,
    allowed_networks: Annotated[
        list[str] | None,
        typer.Option(
            "--allow", metavar="NETWORK", description="An address or network that may connect."
        ),
    ] = None,
    spool_directory: Annotated[
        Path | None,
        typer.Option(
            "--spool",
            metavar="DIR",
            description="A directory shared with Asterisk, instead of AudioSocket.",
        ),
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(
            "--language",
            metavar="CODE",
            description="The language in which callers say digits. Default: each channel's.",
        ),
    ] = None,
    free_speech: Annotated[
        bool,
        typer.Option(
            "--free-speech",
            description="Accept any words instead of random digits. A recording can then pass.",
        ),
    ] = False,
    false_acceptance_rate: Annotated[
        float | None,
        typer.Option(
            "--false-acceptance-rate",
            metavar="SHARE",
            description="Maximum fraction of impostors to accept. Default: 0.01.",
        ),
    ] = None,
    per_speaker: Annotated[
        bool,
        typer.Option("--per-speaker", description="Derive each threshold from the enrollment."),
    ] = False,
    core_count: options.JobsOption = None,
    server: ServerOption = None,
    purpose: PurposeOption = None,
) -> None:
    """Enroll and verify callers for Asterisk, over FastAGI."""
    from voxskim.cli.cases.session import open_embedded_session
    from voxskim.infra.process_pool import count_usable_cores
    from voxskim.infra.settings import load_settings
    from voxskim.telephony.process import run_remote_service, run_service
    from voxskim.telephony.settings import TelephonySettings

    root_options = context.find_root().params
    option_values = {
        "server": server or root_options.get("server"),
        "telephony_case": case_id,
        "telephony_listen": listen_address,
        "telephony_allow": allowed_networks or None,
        "telephony_spool": spool_directory,
        "telephony_language": language,
        "telephony_free_speech": free_speech or None,
        "telephony_false_acceptance_rate": false_acceptance_rate,
        "telephony_per_speaker": per_speaker or None,
        "telephony_purpose": purpose or root_options.get("purpose"),
    }
    overrides = {name: value for name, value in option_values.items() if value is not None}
    settings = load_settings(TelephonySettings, **overrides)
    settings.validate_consistency()
    if settings.server:
        run_remote_service(settings)
    else:
        with open_embedded_session(settings.telephony_purpose, True, core_count) as session:
            run_service(session.client, settings, worker_count=core_count or count_usable_cores())
