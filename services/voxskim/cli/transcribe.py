"""`voxskim transcribe`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from voxskim.cli import delivery_options, options
from voxskim.cli.file_tools import open_progress_hook, prepare_run, write_results
from voxskim.cli.output import STDOUT_PATH
from voxskim.cli.recording_outputs import (
    EafOption,
    RecordingOutputs,
    TextGridOption,
    WebVttOption,
    create_format_option,
)
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.engines.whisper import DEFAULT_MODEL


def transcribe_recordings(
    call_paths: options.CallsArgument,
    speakers_directory: Annotated[Path | None, options.SPEAKERS_OPTION] = None,
    language: Annotated[
        str | None,
        typer.Option(
            metavar="CODE", description="Such as en or de. Default: detected for each voice."
        ),
    ] = None,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            description="tiny, base, small, medium, large-v3-turbo, large-v3 or a directory.",
        ),
    ] = DEFAULT_MODEL,
    device: Annotated[
        str, typer.Option("--device", metavar="D", description="cpu, or cuda for an NVIDIA GPU.")
    ] = "cpu",
    engine: options.EngineOption = DEFAULT_ENGINE,
    method: options.MethodOption = None,
    fitted_path: options.FittedOption = None,
    core_count: options.JobsOption = None,
    json_path: options.JsonFileOption = None,
    text_path: Annotated[Path | None, create_format_option("--text", "plain text")] = None,
    srt_path: Annotated[Path | None, create_format_option("--srt", "SRT subtitles")] = None,
    vtt_path: WebVttOption = None,
    textgrid_path: TextGridOption = None,
    eaf_path: EafOption = None,
    raw_format: delivery_options.RawFormatOption = None,
    quiet: options.QuietFlag = False,
) -> None:
    """Transcribe who says what in recordings.

    Voices are labelled as by skim. Nothing is stored. A directory gets one file per recording, and
    an output of - is standard output.
    """
    from voxskim.client.delivery import DeliveryOptions, read_delivery

    delivery = read_delivery(call_paths, DeliveryOptions(raw_format=raw_format), ())
    delivery_options.check_delivery(delivery, call_paths)
    sources = [recording.source for recording in delivery.recordings]
    recording_outputs = RecordingOutputs(
        {
            "txt": text_path,
            "srt": srt_path,
            "vtt": vtt_path,
            "TextGrid": textgrid_path,
            "eaf": eaf_path,
        }
    )
    output_paths = [json_path, *recording_outputs.prepare_paths([s.path for s in sources])]
    input_paths = [file.path for source in sources for file in source.files]
    prepare_run(input_paths, speakers_directory, output_paths, [fitted_path])

    from voxskim.local import transcript_outputs
    from voxskim.local.transcription import transcribe

    with open_progress_hook(quiet) as progress:
        result = transcribe(
            sources,
            speakers_directory,
            language=language,
            model=model,
            device=device,
            engine=engine,
            method=method,
            fitted=fitted_path,
            jobs=core_count,
            progress=progress,
        )
    outputs: dict[Path | None, Callable[[], str]] = {
        STDOUT_PATH: partial(transcript_outputs.format_transcripts_text, result),
        json_path: partial(transcript_outputs.format_transcripts_json, result),
        **recording_outputs.build_formatters(
            result.recordings, transcript_outputs.format_transcript
        ),
    }
    write_results(result, outputs)
