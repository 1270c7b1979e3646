"""Rebuilds a directory of the methods' parameter files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from voxskim.audio.discovery import find_recordings, find_speaker_recordings
from voxskim.engines.registry import ENGINE_NAMES, load_engine
from voxskim.errors import UsageError
from voxskim.fitting.methods.corpus import (
    CalibrationTrials,
    build_method_corpus,
    build_passphrase_trials,
)
from voxskim.fitting.methods.detectors import fit_detectors
from voxskim.fitting.methods.embedding import compute_embedding_llrs
from voxskim.fitting.methods.fit import build_trial_metadata, fit_methods
from voxskim.methods.parameter_files import (
    DETECTORS_FILE_STEM,
    PHRASE_TRIALS_FILE_STEM,
    TRIALS_FILE_STEM,
    get_parameter_file_path,
    get_parameter_file_stem,
    quantize_arrays,
    read_parameter_file,
    write_parameter_file,
)
from voxskim.methods.registry import (
    CLASSIFIERS,
    EMBEDDING_METHOD,
    MethodConfig,
    load_classifier_class,
)

_FITTABLE_METHODS = (EMBEDDING_METHOD, *CLASSIFIERS)


def rebuild_method_parameters(
    speakers_directory: Path,
    noise_directory: Path | None,
    phrases_directory: Path | None,
    output_directory: Path,
    method_names: Sequence[str],
) -> Iterator[str]:
    """Fit `method_names`, or all methods if it is empty, and yield a line after each step.

    Detectors already in `output_directory` are kept, because the methods there depend on them.
    """
    if unknown := set(method_names) - set(_FITTABLE_METHODS):
        raise UsageError(
            f"There is no method {min(unknown)!r} to fit."
            f" Choose from {', '.join(_FITTABLE_METHODS)}."
        )
    requested = method_names or _FITTABLE_METHODS
    classifier_names = [name for name in CLASSIFIERS if name in requested]
    text_dependent = [
        name for name in classifier_names if load_classifier_class(name).is_text_dependent
    ]
    if text_dependent and phrases_directory is None:
        if method_names:
            raise UsageError(f"Fitting {text_dependent[0]} requires --phrases.")
        classifier_names = [name for name in classifier_names if name not in text_dependent]
        yield f"skipped {' and '.join(text_dependent)}, which require --phrases"

    corpus = build_method_corpus(
        find_speaker_recordings(speakers_directory),
        find_recordings(noise_directory) if noise_directory else [],
    )
    trials_by_stem = {TRIALS_FILE_STEM: corpus.trials}
    if phrases_directory and text_dependent:
        directories = [path for path in sorted(phrases_directory.iterdir()) if path.is_dir()]
        phrases = [find_speaker_recordings(directory) for directory in directories]
        trials_by_stem[PHRASE_TRIALS_FILE_STEM] = build_passphrase_trials(phrases)
    _write_trial_files(output_directory, trials_by_stem)
    yield f"{len(corpus.background)} background speakers, {len(corpus.trials.target_mask)} trials"

    if not get_parameter_file_path(output_directory, DETECTORS_FILE_STEM).exists():
        detectors = fit_detectors(corpus.clean_samples, corpus.noises)
        write_parameter_file(output_directory, DETECTORS_FILE_STEM, quantize_arrays(detectors))
        yield "detectors of voicing and phonetic classes"
    phrase_trials = trials_by_stem.get(PHRASE_TRIALS_FILE_STEM)
    yield from fit_methods(classifier_names, corpus, phrase_trials, output_directory)
    if EMBEDDING_METHOD in requested:
        for engine_name in ENGINE_NAMES:
            _write_embedding_file(output_directory, corpus.trials, engine_name)
            yield f"{EMBEDDING_METHOD} of the {engine_name} engine, for fusion"


def _write_trial_files(directory: Path, trials_by_stem: Mapping[str, CalibrationTrials]) -> None:
    for stem, trials in trials_by_stem.items():
        if (
            get_parameter_file_path(directory, stem).exists()
            and read_parameter_file(directory, stem)["digest"] != trials.digest
        ):
            raise UsageError(
                f"{directory} holds methods fitted on other speech. Use an empty directory."
            )
    directory.mkdir(parents=True, exist_ok=True)
    for stem, trials in trials_by_stem.items():
        write_parameter_file(directory, stem, build_trial_metadata(trials))


def _write_embedding_file(directory: Path, trials: CalibrationTrials, engine_name: str) -> None:
    llrs = compute_embedding_llrs(trials, load_engine(engine_name))
    stem = get_parameter_file_stem(MethodConfig(EMBEDDING_METHOD), engine_name)
    arrays = {"evidence": llrs, "trials": np.array(trials.digest)}
    write_parameter_file(directory, stem, quantize_arrays(arrays))
