"""`voxskim evaluate` and `voxskim adapt`."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxskim.cli import options
from voxskim.cli.extras import require_extra
from voxskim.cli.file_tools import limit_native_threads, open_progress_hook, write_results
from voxskim.cli.output import STDOUT_PATH, check_writable
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.errors import UsageError

if TYPE_CHECKING:
    from voxskim.evaluation.dataset import Dataset

_DatasetArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[DIR]", description="Dataset directory, for the inputs that no option gives."
    ),
]
_SpeakersOption = Annotated[
    Path | None,
    typer.Option(
        "--speakers",
        metavar="DIR",
        description="One subdirectory of audio per speaker. Default: DIR/speakers.",
    ),
]
_CallsOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--calls",
        metavar="PATH",
        description="A call or a directory. Repeatable. Default: DIR/calls.",
    ),
]
_ReferenceOption = Annotated[
    Path | None,
    typer.Option(
        "--reference", metavar="RTTM", description="Reference turns. Default: DIR/reference.rttm."
    ),
]


def evaluate_dataset(
    dataset_directory: _DatasetArgument = None,
    speakers_directory: _SpeakersOption = None,
    call_paths: _CallsOption = None,
    reference_path: _ReferenceOption = None,
    probe_directories: Annotated[
        list[Path] | None,
        typer.Option(
            "--probes",
            metavar="DIR",
            description="One-person clips. Repeatable. Default: DIR/probes, or the sets in it.",
        ),
    ] = None,
    key_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--key",
            metavar="CSV",
            description="Columns probe and speaker, for each set. Default: SET.csv beside SET.",
        ),
    ] = None,
    engine: options.EngineOption = DEFAULT_ENGINE,
    method: options.MethodOption = None,
    fitted_path: options.FittedOption = None,
    core_count: options.JobsOption = None,
    report_path: options.ReportOption = None,
    trials_path: Annotated[
        Path | None,
        typer.Option("--trials", metavar="FILE", description="Write every trial's LLR as CSV."),
    ] = None,
    json_path: options.JsonFileOption = None,
    resample_count: Annotated[
        int,
        typer.Option(
            "--resamples",
            metavar="N",
            ge=0,
            le=100_000,
            description="Bootstrap resamples for confidence intervals; 0 for none.",
        ),
    ] = 1000,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="NAME",
            description="Transcribe with this model, and measure against DIR/transcripts.tsv.",
        ),
    ] = None,
    quiet: options.QuietFlag = False,
) -> None:
    """Measure accuracy and calibration on labelled audio.

    Calls with a reference give DER, named error, presence and linking. Probes with a key give
    EER, minDCF, Cllr and top-1. A name that is not among the speakers counts as not enrolled.
    """
    dataset = _prepare_dataset(
        dataset_directory,
        [report_path, trials_path, json_path],
        fitted_path,
        speakers=speakers_directory,
        calls=call_paths or (),
        reference=reference_path,
        probes=probe_directories or (),
        keys=key_paths or (),
    )
    if trials_path and not dataset.probes:
        raise UsageError("--trials needs probes: a trial is one probe against one speaker.")
    with require_extra("evaluate"):
        from voxskim.evaluation import formatting
        from voxskim.evaluation.evaluate import evaluate
        from voxskim.evaluation.report import render_evaluation_html

    with open_progress_hook(quiet) as progress:
        result = evaluate(
            dataset,
            engine=engine,
            method=method,
            fitted=fitted_path,
            jobs=core_count,
            resamples=resample_count,
            model=model,
            progress=progress,
        )
    write_results(
        result,
        {
            STDOUT_PATH: lambda: formatting.format_evaluation_text(result),
            report_path: lambda: render_evaluation_html(result),
            trials_path: lambda: formatting.format_trials_csv(result),
            json_path: lambda: formatting.format_evaluation_json(result),
        },
    )


def adapt_to_dataset(
    output_path: options.FittedOutputOption,
    dataset_directory: _DatasetArgument = None,
    speakers_directory: _SpeakersOption = None,
    call_paths: _CallsOption = None,
    reference_path: _ReferenceOption = None,
    engine: options.EngineOption = DEFAULT_ENGINE,
    fitted_path: options.FittedOption = None,
    core_count: options.JobsOption = None,
    json_path: options.JsonFileOption = None,
    quiet: options.QuietFlag = False,
) -> None:
    """Refit the scoring on your own labelled recordings.

    It needs at least 12 people, each recorded in two sessions. A third of them are held out, and
    evaluated before and after.
    """
    if output_path == STDOUT_PATH:
        raise UsageError("--output cannot be '-': the parameters are not text. Name a file.")
    # SIGTERM raises KeyboardInterrupt, so that the temporary audio files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    dataset = _prepare_dataset(
        dataset_directory,
        [output_path, json_path],
        fitted_path,
        probes=None,
        speakers=speakers_directory,
        calls=call_paths or (),
        reference=reference_path,
    )
    with require_extra("evaluate"):
        from voxskim.evaluation import formatting
        from voxskim.evaluation.adaptation import adapt_engine

    with open_progress_hook(quiet) as progress:
        result = adapt_engine(
            dataset, engine=engine, fitted=fitted_path, jobs=core_count, progress=progress
        )
    write_results(
        result,
        {
            output_path: lambda: result.fitted,
            STDOUT_PATH: lambda: formatting.format_adaptation_text(result, output_path),
            json_path: lambda: formatting.format_adaptation_json(result),
        },
    )


def _prepare_dataset(
    directory: Path | None, output_paths: list[Path | None], fitted_path: Path | None, **parts: Any
) -> Dataset:
    """Load the dataset with the keyword arguments `parts`, and validate `output_paths`."""
    limit_native_threads()
    with require_extra("evaluate"):
        from voxskim.evaluation.dataset import load_dataset

        dataset = load_dataset(directory, **parts)
    check_writable(output_paths, [*dataset.list_all_files(), fitted_path])
    return dataset
