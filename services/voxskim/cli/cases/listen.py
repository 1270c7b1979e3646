"""`voxskim listen`."""

from typing import Annotated

import typer

from voxskim import v1
from voxskim.audio import SAMPLE_RATE
from voxskim.cli.cases.command import (
    IncludePrivilegedFlag,
    OutputFileArgument,
    UnredactedFlag,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import write_stream
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.output import print_stderr
from voxskim.client.moments import format_time_range
from voxskim.errors import UsageError
from voxskim.formats.messages import get_optional_field, parse_resource_id

app = create_command_group()

_SILENCE_BETWEEN_EXCERPTS = bytes(SAMPLE_RATE)  # 0.5 s of 16-bit samples


@register_command(app, "listen")
def save_excerpts(
    case: CaseSession,
    selector: Annotated[
        str, typer.Argument(metavar="WHO", description="A speaker, unknown-N or voice-N.")
    ],
    output_path: OutputFileArgument,
    includes_privileged: IncludePrivilegedFlag = False,
    is_unredacted: UnredactedFlag = False,
) -> None:
    """Save a person's speech as one WAV file, and list the source of each excerpt.

    It has an unknown's best excerpts, those of a speaker's samples, or all of a voice's turns.
    """
    import numpy as np

    from voxskim.audio.serialization import encode_wav

    if not includes_privileged:
        case = case.omit_privileged()
    if not (excerpts := _list_excerpts(case, selector)):
        raise UsageError(f"There is no speech of {selector} to listen to.")
    if not is_unredacted:
        for recording_name in dict.fromkeys(excerpt.recording for excerpt in excerpts):
            case.check_no_redactions(recording_name)
    pcm = _SILENCE_BETWEEN_EXCERPTS.join(
        case.read_pcm(
            excerpt.recording,
            excerpt.turn.start_seconds,
            excerpt.turn.end_seconds,
            get_optional_field(excerpt, "channel"),
        )
        for excerpt in excerpts
    )
    write_stream([v1.Chunk(content=encode_wav(np.frombuffer(pcm, "<i2")[None]))], output_path)
    for excerpt in excerpts:
        source = f"recording {parse_resource_id(excerpt.recording)}"
        if excerpt.voice:
            source += f", voice {parse_resource_id(excerpt.voice)}"
        if includes_privileged and case.get_recording(excerpt.recording).privileged:
            source += " (privileged)"
        print_stderr(f"{source}: {format_time_range(excerpt.turn)}")


def _list_excerpts(case: CaseSession, selector: str) -> list[v1.Excerpt]:
    kind, _, digits = selector.lower().partition("-")
    if kind == "unknown" and digits.isdecimal():
        return list(case.get_unknown(case.resolve_unknown_name(selector)).excerpts)
    if kind == "voice" and digits.isdecimal():
        [voice] = case.get_voices([int(digits)])
        return [
            v1.Excerpt(
                recording=voice.recording, voice=voice.name, turn=turn, channel=voice.channel
            )
            for turn in voice.turns
        ]
    samples = case.list_samples(case.resolve_speaker(selector).name)
    return [excerpt for sample in samples for excerpt in sample.excerpts]
