"""`voxskim enroll`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from voxskim import v1
from voxskim.audio.discovery import find_recordings, find_speaker_recordings, normalize_filename
from voxskim.cli.cases.command import (
    ChannelOption,
    SpeakerRoleOption,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import print_list
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.cases.speakers import (
    SPEAKER_COLUMNS,
    parse_speaker_role,
    warn_about_similar_speakers,
)
from voxskim.cli.cases.uploads import upload_concurrently
from voxskim.cli.options import SPEAKERS_OPTION, JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.client.errors import ApiError, InvalidError
from voxskim.client.moments import parse_time_range
from voxskim.errors import UsageError

app = create_command_group()


@dataclass
class _Enrollment:
    """The speakers and samples that one command submits, and its errors so far."""

    case: CaseSession
    role: str | None
    speaker_names: set[str] = field(default_factory=set)
    created_names: set[str] = field(default_factory=set)
    source_by_sample_name: dict[str, str] = field(default_factory=dict)  # as messages show it
    errors: list[str] = field(default_factory=list)

    def ensure_speaker(self, display_name: str) -> str:
        """Create the speaker unless it exists, apply `role`, and return its resource name."""
        role = parse_speaker_role(self.role)
        is_new = not list(self.case.list_speakers(display_name))
        speaker = self.case.create_speaker(display_name, role, allow_existing=True)
        if is_new:
            self.created_names.add(speaker.name)
        if self.role and speaker.role != role:
            self.case.update_speaker(speaker.name, speaker.etag, role=role)
        self.speaker_names.add(speaker.name)
        return speaker.name

    def upload_samples(self, uploads: list[tuple[str, Path]]) -> None:
        """Upload each (speaker resource name, path) of `uploads`."""
        responses = upload_concurrently(
            uploads,
            lambda upload: self.case.upload_sample(*upload),
            quiet=self.case.session.is_quiet,
        )
        for (_, path), response in responses:
            if isinstance(response, str):
                self.errors.append(f"{path}: {response}")
            else:
                self.source_by_sample_name[response.name] = normalize_filename(str(path))

    def add_sample(self, create_sample: Callable[[], v1.Sample], source: str) -> None:
        try:
            self.source_by_sample_name[create_sample().name] = source
        except ApiError as error:
            self.errors.append(str(error))


@register_command(app, "enroll", starts_jobs=True)
def enroll_speakers(
    case: CaseSession,
    display_name: Annotated[str | None, typer.Argument(metavar="NAME")] = None,
    sample_paths: Annotated[list[Path] | None, typer.Argument(metavar="FILES")] = None,
    speakers_directory: Annotated[Path | None, SPEAKERS_OPTION] = None,
    voice_ids: Annotated[
        list[int] | None,
        typer.Option("--voice", metavar="N", description="A voice to confirm and use. Repeatable."),
    ] = None,
    recording: Annotated[
        str | None,
        typer.Option(
            "--recording", metavar="RECORDING", description="The recording that --range refers to."
        ),
    ] = None,
    time_ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range", metavar="FROM-TO", description="A time range, such as 1:05-1:20. Repeatable."
        ),
    ] = None,
    channel: ChannelOption = None,
    role: SpeakerRoleOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Enroll speakers, or add to their samples, and relabel the case's recordings.

    Give either --speakers DIR, or a NAME with FILES, --voice, or --recording and --range.
    """
    if bool(recording) != bool(time_ranges) or (channel is not None and not recording):
        raise UsageError("--recording and --range go together, and --channel needs them.")
    if display_name and os.path.isfile(display_name):  # noqa: PTH113 (never raises)
        raise UsageError(f"{display_name} is a file. The speaker's NAME comes before their files.")
    has_sources = bool(sample_paths or voice_ids or recording)
    if (display_name or has_sources) if speakers_directory else not (display_name and has_sources):
        raise UsageError("Give either --speakers DIR, or a NAME with FILES, --voice or --range.")

    enrollment = _Enrollment(case, role)
    if speakers_directory:
        _enroll_directory(enrollment, speakers_directory)
    else:
        # Resolve every source first, so that wrong usage creates no speaker.
        paths = find_recordings(sample_paths) if sample_paths else []
        voices = case.get_voices(voice_ids or ())
        recording_name = case.resolve_recording_name(recording) if recording else ""
        turns = [parse_time_range(text) for text in time_ranges or ()]

        speaker_name = enrollment.ensure_speaker(display_name or "")
        enrollment.upload_samples([(speaker_name, path) for path in paths])
        for voice in voices:
            create_sample = partial(case.create_sample_from_voice, speaker_name, voice.name)
            enrollment.add_sample(create_sample, "the voice")
        if recording:
            create_sample = partial(
                case.create_sample_from_turns, speaker_name, recording_name, turns, channel
            )
            enrollment.add_sample(create_sample, recording)

    case.wait_for_relabelling()
    _report_enrollment(enrollment, as_json)


def _enroll_directory(enrollment: _Enrollment, directory: Path) -> None:
    paths_by_speaker = find_speaker_recordings(directory)
    if not paths_by_speaker:
        raise UsageError(f"{directory} is empty. It needs one subdirectory of audio per speaker.")
    uploads = []
    for display_name, paths in paths_by_speaker.items():
        if not paths:
            enrollment.errors.append(f"{display_name}: the directory has no audio")
            continue
        try:
            speaker_name = enrollment.ensure_speaker(display_name)
        except InvalidError as error:
            enrollment.errors.append(f"{display_name}: {error}")
        else:
            uploads += [(speaker_name, path) for path in paths]
    enrollment.upload_samples(uploads)


def _report_enrollment(enrollment: _Enrollment, as_json: bool) -> None:
    """Print the speakers, then the warnings and errors of the samples that this command added."""
    case, errors = enrollment.case, list(enrollment.errors)
    speakers = [
        speaker for speaker in case.list_speakers() if speaker.name in enrollment.speaker_names
    ]
    print_list(
        speakers, SPEAKER_COLUMNS, case.time_zone, as_json, empty_message="Nobody was enrolled."
    )
    for speaker in speakers:
        warn_about_similar_speakers(speaker)
        for sample in case.list_samples(speaker.name):
            if source := enrollment.source_by_sample_name.get(sample.name):
                for warning in sample.warnings:
                    print_stderr(f"warning: {source} {warning}")
                if sample.reason:
                    errors.append(f"{source}: {sample.reason}")
        if speaker.state == v1.Speaker.STATE_FAILED:
            errors.append(f"{speaker.display_name} cannot be recognized: {speaker.reason}")
        if speaker.name in enrollment.created_names and case.discard_untrained_speaker(speaker):
            errors.append(f"{speaker.display_name} was not enrolled")
    for error in errors:
        print_stderr(f"failed: {error}")
    if errors:
        raise typer.Exit(1)
