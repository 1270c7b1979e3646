"""The commands that work on cases. A module is imported only when one of its commands runs."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

ServerOption = Annotated[
    str | None,
    typer.Option(
        "--server",
        metavar="HOST:PORT",
        description="Use a cluster, with the token in VOXSKIM_TOKEN.",
    ),
]
PurposeOption = Annotated[
    str | None,
    typer.Option("--purpose", metavar="TEXT", description="Purpose to record in the audit trail."),
]

# Each command's module, and its summary in `voxskim --help`.
_COMMANDS = {
    "demo": ("demo", "Start here: skim five sample calls, and put them in a case."),
    "case": ("case", "Create, extend, close, export and erase cases."),
    "add": ("add", "Add recordings to a case."),
    "enroll": ("enroll", "Enroll speakers, or add to their samples."),
    "search": ("search", "Find calls by speaker, date and other conditions."),
    "transcript": ("transcripts", "Request, show and correct transcripts in a case."),
    "listen": ("listen", "Save the speech of a speaker, an unknown or a voice."),
    "export": ("disclosure", "Write a bundle of calls for a colleague or a court."),
    "redaction": ("disclosure", "Mark time ranges that exports omit."),
    "recordings": ("recordings", "List recordings with their state and quality."),
    "recording": ("recordings", "Show, fetch, mark, retry or erase a recording."),
    "speakers": ("speakers", "List the enrolled speakers."),
    "speaker": ("speakers", "Show, rename, merge or remove a speaker."),
    "unknowns": ("unknowns", "List the voices that are not enrolled."),
    "unknown": ("unknowns", "Promote, ignore, merge or split an unknown."),
    "alerts": ("alerts", "List or follow the first appearances of new voices."),
    "review": ("review", "Confirm, reject and explain labels, and undo changes."),
    "turns": ("turns", "Show and correct who speaks when in a recording."),
    "contacts": ("contacts", "Show who talks with whom."),
    "numbers": ("contacts", "Show the phone numbers on a person's calls."),
    "verify": ("speakers", "Compare one clip with one speaker."),
    "privilege": ("privilege", "Withhold privileged calls from all but supervisors."),
    "audit": ("audit", "Export and verify the audit trail."),
    "access": ("access", "Grant and revoke roles."),
}


def register_lazy_commands(app: typer.Typer) -> None:
    """Give `app`, whose class is `LazyGroup`, a placeholder for each command."""
    for name, (_, summary) in _COMMANDS.items():
        app.command(name, summary=summary)(lambda: None)


class LazyGroup(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, remaining_args = super().resolve_command(ctx, args)
        if name in _COMMANDS:
            module = import_module(f"{__name__}.{_COMMANDS[name][0]}")
            command = typer.main.get_group(module.app).commands[name]
        return name, command, remaining_args
