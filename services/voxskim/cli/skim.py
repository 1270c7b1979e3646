"""`voxskim skim` and `score`."""

from pathlib import Path
from typing import Annotated

import typer

from voxskim.audio.discovery import find_recordings
from voxskim.cli import delivery_options, options
from voxskim.cli.file_tools import open_progress_hook, prepare_run, write_results
from voxskim.cli.output import STDOUT_PATH
from voxskim.cli.recording_outputs import EafOption, RecordingOutputs, TextGridOption, WebVttOption
from voxskim.engines.defaults import DEFAULT_ENGINE


def skim_recordings(
    call_paths: delivery_options.DeliveriesArgument,
    speakers_directory: Annotated[Path | None, options.SPEAKERS_OPTION] = None,
    manifest_paths: delivery_options.ManifestsOption = None,
    engine: options.EngineOption = DEFAULT_ENGINE,
    method: options.MethodOption = None,
    fitted_path: options.FittedOption = None,
    core_count: options.JobsOption = None,
    rttm_path: options.RttmOption = None,
    csv_path: Annotated[
        Path | None, typer.Option("--csv", metavar="FILE", description="Write turns as CSV.")
    ] = None,
    json_path: options.JsonFileOption = None,
    textgrid_path: TextGridOption = None,
    eaf_path: EafOption = None,
    vtt_path: WebVttOption = None,
    time_zone_name: Annotated[
        str,
        typer.Option(
            "--timezone", metavar="ZONE", description="Time zone of times without an offset."
        ),
    ] = "UTC",
    phone_region: Annotated[
        str | None,
        typer.Option(
            "--region", metavar="CC", description="Region of national numbers, such as US."
        ),
    ] = None,
    date_order: options.DateOrderOption = None,
    ignores_manifests: delivery_options.NoManifestFlag = False,
    columns: delivery_options.ColumnsOption = None,
    name_pattern: delivery_options.NamePatternOption = None,
    raw_format: delivery_options.RawFormatOption = None,
    quiet: options.QuietFlag = False,
) -> None:
    """Label who speaks when in recordings.

    Each voice is labelled as a speaker or as unknown-N, with the same N in every call. Nothing is
    stored. An output FILE of - is standard output.
    """
    from voxskim.client.delivery import DeliveryOptions, read_delivery

    delivery = read_delivery(
        call_paths,
        DeliveryOptions(
            time_zone_name, phone_region, date_order, columns or (), name_pattern, raw_format
        ),
        delivery_options.select_manifests(manifest_paths, ignores_manifests),
    )
    delivery_options.check_delivery(delivery, call_paths)
    sources = [recording.source for recording in delivery.recordings]
    recording_outputs = RecordingOutputs(
        {"TextGrid": textgrid_path, "eaf": eaf_path, "vtt": vtt_path}
    )
    annotation_paths = recording_outputs.prepare_paths([source.path for source in sources])
    prepare_run(
        [file.path for source in sources for file in source.files],
        speakers_directory,
        [rttm_path, csv_path, json_path, *annotation_paths],
        [*delivery.manifest_paths, fitted_path],
    )
    entries = {
        recording.source.path: recording.entry
        for recording in delivery.recordings
        if recording.manifest_name or recording.is_name_parsed
    }

    from voxskim.local import api, outputs
    from voxskim.local.annotation_outputs import format_annotation

    with open_progress_hook(quiet) as progress:
        result = api.skim(
            sources,
            speakers_directory,
            engine=engine,
            method=method,
            fitted=fitted_path,
            jobs=core_count,
            progress=progress,
        )

    def format_tables() -> str:
        tables = [outputs.format_skim_table(result, entries), outputs.format_skim_summary(result)]
        note = "Names are leads to check by listening, not proof.\n"
        return "\n".join(filter(None, [*tables, note])) if result.recordings else ""

    write_results(
        result,
        {
            STDOUT_PATH: format_tables,
            rttm_path: lambda: outputs.format_skim_rttm(result),
            csv_path: lambda: outputs.format_skim_csv(result, entries),
            json_path: lambda: outputs.format_skim_json(result, entries),
            **recording_outputs.build_formatters(result.recordings, format_annotation),
        },
    )


def score_probes(
    probe_paths: Annotated[
        list[Path], typer.Argument(metavar="PROBES", description="Files or directories.")
    ],
    speakers_directory: Annotated[Path, options.SPEAKERS_OPTION],
    engine: options.EngineOption = DEFAULT_ENGINE,
    method: options.MethodOption = None,
    fitted_path: options.FittedOption = None,
    core_count: options.JobsOption = None,
    csv_path: Annotated[
        Path | None,
        typer.Option(
            "--csv",
            metavar="FILE",
            description="Write probe,speaker,llr here instead of printing it.",
        ),
    ] = None,
    json_path: options.JsonFileOption = None,
    quiet: options.QuietFlag = False,
) -> None:
    """Score clips of one person against each speaker.

    The score is a natural-log likelihood ratio: above 0 favours the same voice. It is empty for a
    probe with too little speech.
    """
    paths = find_recordings(probe_paths)
    prepare_run(paths, speakers_directory, [csv_path, json_path], [fitted_path])

    from voxskim.local import api, outputs

    with open_progress_hook(quiet) as progress:
        result = api.score(
            paths,
            speakers_directory,
            engine=engine,
            method=method,
            fitted=fitted_path,
            jobs=core_count,
            progress=progress,
        )
    write_results(
        result,
        {
            STDOUT_PATH: lambda: outputs.format_score_table(result),
            csv_path or STDOUT_PATH: lambda: outputs.format_score_csv(result),
            json_path: lambda: outputs.format_score_json(result),
        },
    )
