"""`voxskim speakers`, `speaker` and `verify`."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.command import (
    CsvOption,
    SpeakerNameArgument,
    SpeakerRoleOption,
    YesFlag,
    create_command_group,
    register_command,
    require_confirmation,
    translate_read_errors,
)
from voxskim.cli.cases.listing import Columns, build_rows, print_list, print_record, print_stdout
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.client import read_clip
from voxskim.client.moments import format_time_range
from voxskim.errors import UsageError
from voxskim.formats.messages import format_enum_field, get_optional_field, parse_resource_id

app = create_command_group()
speaker_app = create_command_group(
    app, "speaker", "Show, rename, merge or remove a speaker. 'voxskim enroll' adds one."
)

SPEAKER_COLUMNS: Columns[v1.Speaker] = {
    "speaker": lambda speaker: speaker.display_name,
    "role": lambda speaker: format_enum_field(speaker, "role"),
    "state": lambda speaker: format_enum_field(speaker, "state"),
    "usable_speech_seconds": lambda speaker: speaker.speech_seconds,
    "recordings": lambda speaker: speaker.recording_count,
    "to_review": lambda speaker: speaker.proposed_count,
    "possible_matches": lambda speaker: speaker.possible_count,
    "alerts": lambda speaker: speaker.watched,
    "privileged": lambda speaker: speaker.privileged,
    "sounds_like": lambda speaker: [candidate.party for candidate in speaker.similar_speakers],
    "reason": lambda speaker: speaker.reason,
}
_SAMPLE_COLUMNS: Columns[v1.Sample] = {
    "sample": lambda sample: parse_resource_id(sample.name),
    "file": lambda sample: sample.file,
    "recording": lambda sample: None if sample.uploaded else parse_resource_id(sample.recording),
    "voice": lambda sample: parse_resource_id(sample.voice),
    "speech_seconds": lambda sample: sample.speech_seconds,
    "pending": lambda sample: sample.pending,
    "reason": lambda sample: sample.reason,
    "warnings": lambda sample: sample.warnings,
}
_CLIP_VOICE_COLUMNS: Columns[v1.CompareClipResponse.VoiceScore] = {
    "first_turn": lambda voice: format_time_range(voice.turns[0]),
    "result": lambda voice: "match" if voice.match else "no-match",
    "llr": lambda voice: voice.llr,
    "speech_seconds": lambda voice: voice.speech_seconds,
}


def parse_speaker_role(role: str | None) -> v1.Speaker.Role.ValueType:
    return v1.Speaker.Role.Value(f"ROLE_{(role or 'other').upper()}")


def warn_about_similar_speakers(speaker: v1.Speaker) -> None:
    for candidate in speaker.similar_speakers:
        print_stderr(
            f"warning: {speaker.display_name} sounds like {candidate.party.display_name}"
            f" (LLR {candidate.llr:.1f}). If they are one person, use 'voxskim speaker merge'."
        )


def report_merge(case: CaseSession, change: v1.Change) -> None:
    for warning in change.warnings:
        print_stderr(f"warning: {warning}")
    source, target = change.source_party.display_name, change.result_party.display_name
    case.report_change(change, f"Merged {source} into {target}.")


@register_command(app, "speakers", is_export=True)
def list_speakers(case: CaseSession, as_json: JsonFlag = False, csv_path: CsvOption = None) -> None:
    """List the enrolled speakers."""
    speakers = case.list_speakers()
    print_list(speakers, SPEAKER_COLUMNS, case.time_zone, as_json, csv_path, "Nobody is enrolled.")


@register_command(speaker_app, "show", is_export=True)
def show_speaker(
    case: CaseSession, display_name: SpeakerNameArgument, as_json: JsonFlag = False
) -> None:
    """Show a speaker and the samples in their model."""
    speaker = case.resolve_speaker(display_name)
    sample_rows = build_rows(case.list_samples(speaker.name), _SAMPLE_COLUMNS, case.time_zone)
    print_record(speaker, SPEAKER_COLUMNS, case.time_zone, as_json, samples=sample_rows)


@register_command(speaker_app, "update")
def update_speaker(
    case: CaseSession,
    display_name: SpeakerNameArgument,
    new_display_name: Annotated[
        str | None, typer.Option("--name", metavar="NEW", description="The new name.")
    ] = None,
    role: SpeakerRoleOption = None,
    watched: Annotated[
        bool | None,
        typer.Option(
            "--alert/--no-alert", description="Raise an alert for each of their new calls."
        ),
    ] = None,
) -> None:
    """Rename a speaker, change their role, or turn their alerts on or off."""
    if new_display_name is None and role is None and watched is None:
        raise UsageError("Give --name, --role, --alert or --no-alert.")
    speaker = case.resolve_speaker(display_name)
    speaker = case.update_speaker(
        speaker.name,
        speaker.etag,
        display_name=new_display_name,
        role=parse_speaker_role(role) if role else None,
        watched=watched,
    )
    print_record(speaker, SPEAKER_COLUMNS, case.time_zone)


@register_command(speaker_app, "merge", starts_jobs=True)
def merge_speakers(
    case: CaseSession,
    target: Annotated[str, typer.Argument(metavar="NAME", description="The speaker to keep.")],
    source: Annotated[
        str, typer.Argument(metavar="OTHER", description="The speaker to merge into NAME.")
    ],
) -> None:
    """Merge two speakers who are the same person."""
    change = case.merge_speakers(
        case.resolve_speaker(target).name, case.resolve_speaker(source).name
    )
    report_merge(case, change)


@register_command(speaker_app, "remove-sample", starts_jobs=True, is_erasure=True)
def remove_sample(
    case: CaseSession,
    display_name: SpeakerNameArgument,
    sample_id: Annotated[
        int, typer.Argument(metavar="SAMPLE", description="A number from 'speaker show'.")
    ],
    is_confirmed: YesFlag = False,
) -> None:
    """Remove a sample from a speaker's model."""
    speaker = case.resolve_speaker(display_name)
    require_confirmation(f"Sample {sample_id} of {display_name} will be deleted.", is_confirmed)
    case.delete_sample(speaker.name, sample_id)
    case.wait_for_relabelling()
    print_stdout(f"Removed sample {sample_id} from the model of {display_name}.")


@register_command(speaker_app, "remove", starts_jobs=True, is_erasure=True)
def remove_speaker(
    case: CaseSession, display_name: SpeakerNameArgument, is_confirmed: YesFlag = False
) -> None:
    """Remove a speaker. Their voices become unknowns again."""
    speaker = case.resolve_speaker(display_name)
    require_confirmation(
        f"The samples and confirmed labels of {speaker.display_name} will be deleted.", is_confirmed
    )
    case.delete_speaker(speaker.name)
    case.wait_for_relabelling()
    print_stdout(f"Removed {speaker.display_name}.")


@register_command(speaker_app, "erase", starts_jobs=True, is_erasure=True)
def erase_speaker(
    case: CaseSession, display_name: SpeakerNameArgument, is_confirmed: YesFlag = False
) -> None:
    """Erase a speaker and the voiceprints of their voices. The calls' audio is kept."""
    speaker = case.resolve_speaker(display_name)
    require_confirmation(
        f"{speaker.display_name} and their voiceprints will be erased permanently.", is_confirmed
    )
    case.erase_speaker(speaker.name)
    case.wait_for_relabelling()
    print_stdout(f"Erased {speaker.display_name}.")


@register_command(speaker_app, "unlock")
def unlock_caller(case: CaseSession, display_name: SpeakerNameArgument) -> None:
    """End the lock-out of a caller who was rejected too often."""
    identity = case.resolve_speaker(display_name).display_name
    case.unlock_caller(identity)
    print_stdout(f"Unlocked {identity}.")


@register_command(app, "verify")
def verify_clip(
    case: CaseSession,
    display_name: SpeakerNameArgument,
    clip_path: Annotated[Path, typer.Argument(metavar="CLIP", description="An audio file.")],
    as_json: JsonFlag = False,
) -> None:
    """Compare one clip with one speaker. The clip is not stored.

    The LLR is a natural-log likelihood ratio: above 0 favours the same voice. It is a lead to
    check, not proof. If several people speak, each is scored, and the result is the best one's.
    """
    speaker = case.resolve_speaker(display_name)
    with translate_read_errors(clip_path):
        clip = read_clip(clip_path)
    columns: Columns[v1.CompareClipResponse] = {
        "speaker": lambda _: speaker.display_name,
        "result": _format_comparison_result,
        "llr": lambda comparison: get_optional_field(comparison, "llr"),
        "speech_seconds": lambda comparison: comparison.speech_seconds,
    }
    response = case.compare_clip(speaker.name, clip)
    voice_rows = build_rows(response.voices, _CLIP_VOICE_COLUMNS, case.time_zone)
    if len(voice_rows) > 1:
        print_stderr(
            f"warning: the clip has {len(voice_rows)} voices. The result is that of the best match."
        )
    elif not as_json:
        voice_rows = []
    print_record(response, columns, case.time_zone, as_json, voices=voice_rows)


def _format_comparison_result(comparison: v1.CompareClipResponse) -> str:
    if not comparison.HasField("llr"):
        return "too-little-speech"
    return "match" if comparison.match else "no-match"
