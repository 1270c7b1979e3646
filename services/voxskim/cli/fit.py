"""`voxskim fit`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from voxskim.cli import options
from voxskim.cli.extras import require_extra
from voxskim.cli.output import STDOUT_PATH, check_writable, print_stderr, write_output
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.errors import UsageError


def fit_engine_parameters(
    speakers_directory: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", description="One subdirectory per speaker, one file per session."
        ),
    ],
    output_path: options.FittedOutputOption,
    noise_sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--noise", metavar="PATH", description="Noise and music without speech. Repeatable."
        ),
    ] = None,
    music_sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--music",
            metavar="PATH",
            description="Hold music: like --noise, but only for simulated calls. Repeatable.",
        ),
    ] = None,
    extra_directory: Annotated[
        Path | None,
        typer.Option(
            "--extra",
            metavar="DIR",
            description="Speakers of other languages or styles, named like de01, de02, fr01.",
        ),
    ] = None,
    engine: options.EngineOption = DEFAULT_ENGINE,
    keeps_components: Annotated[
        bool,
        typer.Option(
            "--keep-front-end",
            description="Keep the engine's voiceprints as they are, and fit everything else.",
        ),
    ] = False,
    core_count: options.JobsOption = None,
    use_ray: Annotated[
        bool,
        typer.Option(
            "--ray", description="Fit on Ray, at VOXSKIM_RAY_ADDRESS or else started locally."
        ),
    ] = False,
) -> None:
    """Fit a whole engine on clean recordings of many speakers.

    To tune the engine to your own telephone recordings, use 'voxskim adapt' instead.
    """
    from voxskim.audio.discovery import find_recordings, find_speaker_recordings
    from voxskim.fitting.engine.fit import fit_engine
    from voxskim.infra.process_pool import WorkerPool
    from voxskim.infra.settings import load_settings
    from voxskim.speech.arrays import pack_arrays
    from voxskim.workers.training.fanout import map_on_ray

    if output_path == STDOUT_PATH:
        raise UsageError("--output cannot be '-': the parameters are not text. Name a file.")
    # Paths are absolute because Ray's workers have other working directories.
    paths_by_speaker = find_speaker_recordings(speakers_directory.absolute())
    extra_speakers = find_speaker_recordings(extra_directory.absolute()) if extra_directory else {}
    if extra_directory and not extra_speakers:
        raise UsageError(f"--extra {extra_directory} holds no speakers.")
    noise_paths, music_paths = (
        find_recordings([path.absolute() for path in sources]) if sources else []
        for sources in (noise_sources, music_sources)
    )
    speech_paths = [
        path for paths in (*paths_by_speaker.values(), *extra_speakers.values()) for path in paths
    ]
    check_writable([output_path], [*noise_paths, *music_paths, *speech_paths])
    with require_extra("cluster"), WorkerPool(core_count) as pool:
        map_function = (
            partial(map_on_ray, remote_settings=load_settings(), core_count=core_count)
            if use_ray
            else pool.map
        )
        parameters = fit_engine(
            engine,
            paths_by_speaker,
            noise_paths,
            map_function=map_function,
            on_step=print_stderr,
            extra_speakers=extra_speakers,
            music=music_paths,
            keeps_components=keeps_components,
        )
        write_output(output_path, pack_arrays(parameters))
    print_stderr(f"Done. Use it with --engine {engine} --fitted {output_path}")
