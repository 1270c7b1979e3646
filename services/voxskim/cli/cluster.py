"""`voxskim cluster` and `voxskim doctor`: an operator's commands."""

import json
from typing import Annotated, Any

import typer

from voxskim.cli.extras import require_extra
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.errors import UsageError

app = typer.Typer(description="Initialize and maintain a cluster.", no_args_is_help=True)
dead_letters_app = typer.Typer(
    description="List and replay the jobs and messages that failed permanently.",
    no_args_is_help=True,
)
app.add_typer(dead_letters_app, name="dead-letters")

_WaitOption = Annotated[
    float,
    typer.Option(
        "--wait", metavar="SECONDS", ge=0, description="Timeout for the servers to start."
    ),
]
_DROPPED_MESSAGE = "dropped: it was since retried, erased or closed, or its topic no longer has it"


def run_doctor(
    service: Annotated[
        str | None, typer.Argument(description="Check only what this service needs.")
    ] = None,
) -> None:
    """Check the settings, and the servers and files that they refer to."""
    from voxskim.cluster.doctor import run_diagnostics

    exit_status = 0
    with require_extra("cluster"):
        for check_name, error in run_diagnostics(service):
            typer.echo(f"FAIL  {check_name}: {error}" if error else f"ok    {check_name}")
            exit_status |= bool(error)
    raise typer.Exit(exit_status)


@app.command("init")
def init_cluster(
    create_topics: Annotated[
        bool, typer.Option("--topics/--no-topics", description="Create the missing Kafka topics.")
    ] = True,
    create_bucket: Annotated[
        bool,
        typer.Option("--bucket/--no-bucket", description="Create the bucket if it is missing."),
    ] = True,
    include_models: Annotated[
        bool,
        typer.Option("--models/--no-models", description="Copy the model files to the bucket."),
    ] = False,
    timeout_seconds: _WaitOption = 60,
) -> None:
    """Migrate the database, and create the topics and the bucket. It is idempotent."""
    with require_extra("cluster"):
        from voxskim.cluster.initialization import initialize_cluster

        for line in initialize_cluster(
            timeout_seconds,
            create_topics=create_topics,
            create_bucket=create_bucket,
            include_models=include_models,
        ):
            print_stderr(line)


@app.command("migrate")
def migrate_database(timeout_seconds: _WaitOption = 60) -> None:
    """Migrate the database to this version's schema."""
    init_cluster(create_topics=False, create_bucket=False, timeout_seconds=timeout_seconds)


@app.command("token")
def create_token(
    subject: str,
    validity_hours: Annotated[
        float, typer.Option("--hours", ge=0, description="Validity period.")
    ] = 8,
    groups: Annotated[
        list[str] | None, typer.Option("--group", description="A group of the subject. Repeatable.")
    ] = None,
) -> None:
    """Sign a user's token with VOXSKIM_JWT_KEY, for a cluster without an OIDC issuer."""
    from voxskim.infra.rpc.auth import create_user_token
    from voxskim.infra.settings import load_settings

    typer.echo(create_user_token(load_settings(), subject, validity_hours * 3600, groups or ()))


@dead_letters_app.command("list")
def list_dead_letters(as_json: JsonFlag = False) -> None:
    """List the dead letters that have not been replayed."""
    with require_extra("cluster"):
        from voxskim.cluster.dead_letters import describe_dead_letters
        from voxskim.formats.exports import format_table

        rows: list[dict[str, Any]] = describe_dead_letters()
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
    elif rows:
        cells = [list(map(str, row.values())) for row in rows]
        typer.echo(format_table(list(rows[0]), cells), nl=False)
    else:
        print_stderr("There are no dead letters.")


@dead_letters_app.command("replay")
def replay_selected_dead_letters(
    numbers: Annotated[
        list[int] | None, typer.Argument(description="Numbers from 'dead-letters list'.")
    ] = None,
    replay_all: Annotated[
        bool, typer.Option("--all", description="Replay every dead letter.")
    ] = False,
) -> None:
    """Queue dead letters again. Replaying a job needs an administrator's VOXSKIM_TOKEN."""
    if bool(numbers) == replay_all:
        raise UsageError("Give either the dead letters' numbers, or --all.")
    with require_extra("cluster"):
        from voxskim.cluster.dead_letters import replay_dead_letters

        for number, was_replayed in replay_dead_letters(numbers):
            typer.echo(f"{number}: {'replayed' if was_replayed else _DROPPED_MESSAGE}")
