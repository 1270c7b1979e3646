"""The options with which `add` and `skim` read a delivery."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voxskim.cli.output import print_stderr
from voxskim.errors import UsageError

if TYPE_CHECKING:
    from voxskim.client.delivery import Delivery

DeliveriesArgument = Annotated[
    list[Path],
    typer.Argument(metavar="DELIVERY", description="Files, directories or ZIP archives."),
]
ManifestsOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--manifest",
        metavar="FILE",
        description="A call log: CSV, a workbook, or Asterisk's Master.csv. Repeatable."
        " Default: those in the delivery.",
    ),
]
NoManifestFlag = Annotated[
    bool, typer.Option("--no-manifest", description="Ignore the call logs in the delivery.")
]
ColumnsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="HEADING=FIELD",
        description="What a manifest's column holds, as in 'Party 1=caller'. Repeatable.",
    ),
]
NamePatternOption = Annotated[
    str | None,
    typer.Option(
        "--name-pattern",
        metavar="PATTERN",
        description="What file names hold, as in '{caller}_{callee}_%Y%m%d-%H%M%S'.",
    ),
]
RawFormatOption = Annotated[
    str | None,
    typer.Option(
        "--raw-format",
        metavar="ENCODING:RATE:CHANNELS",
        description="The format of audio without a header, as in s16le:8000:2.",
    ),
]


def select_manifests(paths: Sequence[Path] | None, is_disabled: bool) -> Sequence[Path] | None:
    """Return the `manifest_paths` of `read_delivery`."""
    if paths and is_disabled:
        raise UsageError("Give --manifest or --no-manifest, not both.")
    return [] if is_disabled else paths or None


def check_delivery(delivery: Delivery, paths: Sequence[Path]) -> None:
    """Print the warnings of `delivery`, or raise `UsageError` if it has no recordings."""
    if not delivery.recordings:
        raise UsageError(f"There are no recordings in {', '.join(map(str, paths))}.")
    for warning in delivery.warnings:
        print_stderr(f"warning: {warning}")
