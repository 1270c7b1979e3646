"""`voxskim console`."""

import os
import threading
from contextlib import ExitStack
from typing import Annotated

import typer

from voxskim.cli import options
from voxskim.cli.cases import PurposeOption, ServerOption
from voxskim.cli.output import print_stderr
from voxskim.errors import UsageError


def run_console(
    context: typer.Context,
    case_id: Annotated[str, typer.Argument(metavar="[CASE]", description="The case to open.")] = "",
    listen_address: Annotated[
        str | None,
        typer.Option("--listen", metavar="HOST:PORT", description="Default: 127.0.0.1:7480."),
    ] = None,
    server: ServerOption = None,
    purpose: PurposeOption = None,
    core_count: options.JobsOption = None,
) -> None:
    """Browse, listen and review in a web browser.

    It prints a link that signs in one browser as you. With VOXSKIM_OIDC_CLIENT_ID it serves a
    cluster's users, who sign in with their identity provider.
    """
    from voxskim.console.server import serve_multi_user, serve_single_user
    from voxskim.console.settings import ConsoleSettings
    from voxskim.infra.rpc.channels import create_channel
    from voxskim.infra.settings import load_settings

    root_options = context.find_root().params
    option_values = {"listen": listen_address, "server": server or root_options.get("server")}
    overrides = {name: value for name, value in option_values.items() if value}
    settings = load_settings(ConsoleSettings, **overrides)
    purpose = purpose or root_options.get("purpose") or os.getenv("VOXSKIM_PURPOSE", "")
    with ExitStack() as stack:
        if settings.server:
            channel = stack.enter_context(create_channel(settings.server, ca=settings.tls_ca))
        elif settings.oidc_client_id:  # embedded, every user would act as the process's owner
            raise UsageError("OIDC sign-in is for a cluster. Name its catalog with --server.")
        else:
            from voxskim.local.embedded import embedded

            embedded_server = stack.enter_context(embedded(jobs=core_count))
            channel = embedded_server.channel
            stop_event = threading.Event()
            stack.callback(stop_event.set)
            threading.Thread(
                target=embedded_server.report_stalls,
                args=(print_stderr, stop_event),
                daemon=True,
            ).start()
        if settings.oidc_client_id:
            serve_multi_user(settings, channel)
        else:
            serve_single_user(settings, channel, _print_sign_in_link, case_id, purpose)


def _print_sign_in_link(link: str) -> None:
    print_stderr("Open this link in a browser. It works once. Ctrl-C stops the console.")
    print(link, flush=True)
