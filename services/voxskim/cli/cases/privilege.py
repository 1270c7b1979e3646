"""`voxskim privilege`."""

from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.command import CsvOption, create_command_group, register_command
from voxskim.cli.cases.listing import Columns, format_count, print_list, print_stdout
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.errors import UsageError
from voxskim.formats.messages import parse_resource_id

app = create_command_group()
privilege_app = create_command_group(
    app, "privilege", "Withhold privileged calls from all but supervisors."
)

_RecordingOption = Annotated[
    str, typer.Option("--recording", metavar="RECORDING", description="One recording.")
]
_SpeakerOption = Annotated[
    str, typer.Option("--speaker", metavar="NAME", description="Calls labelled with this speaker.")
]
_PhoneOption = Annotated[
    str,
    typer.Option(
        "--phone", metavar="NUMBER", description="Calls from or to this number, in any form."
    ),
]


@register_command(privilege_app, "mark", starts_jobs=True)
def mark_privileged(
    case: CaseSession,
    recording: _RecordingOption = "",
    speaker: _SpeakerOption = "",
    phone_number: _PhoneOption = "",
) -> None:
    """Withhold current and future matching recordings. Only a supervisor can remove the mark."""
    mark = case.mark_privileged(_build_mark(case, recording, speaker, phone_number))
    subject = mark.phone_number or recording or speaker
    print_stdout(
        f"Marked {subject} as privileged. The mark withholds"
        f" {format_count(mark.withheld_count, 'recording')} from all but supervisors."
    )
    if not mark.withheld_count:
        print_stderr("warning: no recording matches it yet. It applies to those that come later.")
    case.wait_for_relabelling()


@register_command(privilege_app, "unmark", starts_jobs=True)
def unmark_privileged(
    case: CaseSession,
    recording: _RecordingOption = "",
    speaker: _SpeakerOption = "",
    phone_number: _PhoneOption = "",
) -> None:
    """Remove a privilege mark."""
    case.unmark_privileged(_build_mark(case, recording, speaker, phone_number))
    print_stdout(f"Lifted the mark on {recording or speaker or phone_number}.")
    case.wait_for_relabelling()


@register_command(privilege_app, "list")
def list_privilege_marks(
    case: CaseSession, as_json: JsonFlag = False, csv_path: CsvOption = None
) -> None:
    """List a case's privilege marks, and how many recordings each withholds."""
    marks = list(case.list_privilege_marks())
    display_names = {speaker.name: speaker.display_name for speaker in case.list_speakers()}
    columns: Columns[v1.PrivilegeMark] = {
        "recording": lambda mark: parse_resource_id(mark.recording),
        "speaker": lambda mark: display_names.get(mark.speaker),
        "phone": lambda mark: mark.phone_number or None,
        "recordings": lambda mark: mark.withheld_count,
        "warning": lambda mark: mark.warning or None,
    }
    print_list(
        marks, columns, case.time_zone, as_json, csv_path, "Nothing is marked as privileged."
    )


def _build_mark(
    case: CaseSession, recording: str, speaker: str, phone_number: str
) -> v1.PrivilegeMark:
    if sum(map(bool, (recording, speaker, phone_number))) != 1:
        raise UsageError("Give exactly one of --recording, --speaker and --phone.")
    if recording:
        return v1.PrivilegeMark(recording=case.resolve_recording_name(recording))
    if speaker:
        return v1.PrivilegeMark(speaker=case.resolve_speaker(speaker).name)
    return v1.PrivilegeMark(phone_number=phone_number)
