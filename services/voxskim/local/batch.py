"""One run of a file tool: enrollment, parallel scoring, and the failures and warnings of both."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path
from typing import Any, Self, TypedDict

from voxskim.audio.discovery import (
    StrPath,
    find_speaker_recordings,
    normalize_filename,
    normalize_path,
)
from voxskim.audio.sources import AudioInputs, InputFile, RecordingSource, find_single_files
from voxskim.errors import ModelsUnavailableError, UsageError, VoxskimError
from voxskim.formats.enrollment_warnings import list_enrollment_warnings
from voxskim.formats.exports import generate_file_ids
from voxskim.formats.speaker_names import validate_speaker_names
from voxskim.infra.process_pool import WorkerPool
from voxskim.local.results import Failure, Progress, ProgressHook, ProgressStage, Speaker
from voxskim.local.tasks import (
    EngineConfig,
    FileAnalysis,
    analyze_enrollment_file,
    enroll_speaker,
    load_cached_engine,
    score_file,
)
from voxskim.speech.voice import SpeakerModel

type Speakers = StrPath | Mapping[str, AudioInputs]
"""A directory with one subdirectory of audio per person, or each person's audio by name."""


class EngineOptions(TypedDict, total=False):
    """The keyword arguments of `Skimmer`, which the functions that create one pass on."""

    engine: str
    method: str | None
    fitted: StrPath | bytes | None
    jobs: int | None
    progress: ProgressHook | None


class Batch:
    def __init__(
        self,
        pool: WorkerPool,
        engine: str,
        method: str | None,
        fitted: StrPath | bytes | None,
        progress: ProgressHook | None,
    ) -> None:
        if fitted is not None and not isinstance(fitted, bytes):
            try:
                fitted = Path(fitted).read_bytes()
            except OSError as error:
                raise UsageError(f"{error.filename} cannot be read: {error.strerror}.") from None
        self._pool = pool
        self.engine_config = EngineConfig(engine, method, fitted)
        self.progress = progress or (lambda _: None)
        self.failures: list[Failure] = []
        self.warnings: list[str] = []
        self.engine = load_cached_engine(self.engine_config)
        # In the parent process, so that the workers do not each download the models.
        self.engine.prepare_models()
        self.models: dict[str, SpeakerModel] = {}

    def copy(self) -> Self:
        """Return a batch with the same speakers and its own lists of failures and warnings."""
        batch = copy.copy(self)
        batch.failures, batch.warnings = self.failures.copy(), self.warnings.copy()
        return batch

    def enroll_speakers(self, speakers: Speakers) -> None:
        inputs_by_speaker = _find_speaker_inputs(speakers)
        speakers_directory = "" if isinstance(speakers, Mapping) else speakers
        validate_speaker_names(inputs_by_speaker)
        if not inputs_by_speaker:
            self.warnings.append(
                f"{speakers_directory or 'the mapping'} holds no speakers, so no voice gets a name"
            )
        analyses = self._analyze_files(
            "enrolling",
            functools.partial(analyze_enrollment_file, engine_config=self.engine_config),
            [source for sources in inputs_by_speaker.values() for source in sources],
        )
        usable_paths = {
            name: [source.path for source in sources if source.path in analyses]
            for name, sources in inputs_by_speaker.items()
        }
        futures = {
            name: self._pool.submit(
                enroll_speaker, [analyses[path].voices for path in paths], self.engine_config
            )
            for name, paths in usable_paths.items()
        }
        for name, future in futures.items():
            directory, reason_prefix = Path(speakers_directory, name), f"{name} is not enrolled: "
            if not usable_paths[name]:
                self.failures.append(Failure(directory, reason_prefix + "it has no usable audio"))
            elif result := self.collect_result(future, directory, reason_prefix):
                self.models[name], selection = result
                for path, mask in zip(usable_paths[name], selection, strict=True):
                    indices = [index for index, is_selected in enumerate(mask) if is_selected]
                    warnings = list_enrollment_warnings(analyses[path].voices, indices)
                    self.warnings += [f"{path} {warning}" for warning in warnings]

    def score_files(
        self, stage: ProgressStage, inputs: Sequence[Path | RecordingSource], single_speaker: bool
    ) -> dict[Path, FileAnalysis]:
        task = functools.partial(
            score_file,
            engine_config=self.engine_config,
            speakers=list(self.models.values()),
            single_speaker=single_speaker,
        )
        return self._analyze_files(stage, task, inputs)

    def get_report_fields(self) -> dict[str, Any]:
        """Return the fields of a `Report`."""
        return {
            "engine": self.engine.name,
            "engine_digest": self.engine.digest,
            "method": self.engine.method_name,
            "speakers": tuple(
                Speaker(name, model.voiceprint.speech_seconds)
                for name, model in self.models.items()
            ),
            "failures": tuple(self.failures),
            "warnings": tuple(self.warnings),
        }

    def collect_result[T](self, future: Future[T], path: Path, reason_prefix: str = "") -> T | None:
        """Return the result of `future`, or record a failure for `path` and return None."""
        try:
            return future.result()
        except VoxskimError as error:
            reason = str(error).removeprefix(f"{path.name}: ")
        except Exception as error:  # one malformed file must not abort a batch of thousands
            reason = f"unexpected {type(error).__name__}: {error}"
        self.failures.append(Failure(path, reason_prefix + reason))
        return None

    def map_files[T](
        self,
        stage: ProgressStage,
        task: Callable[[RecordingSource, int], T],
        inputs: Sequence[Path | RecordingSource],
    ) -> dict[Path, T]:
        """Run `task(source, core_count)` in the pool. Results are in the order of `inputs`."""
        sources = [
            RecordingSource((InputFile(item),)) if isinstance(item, Path) else item
            for item in inputs
        ]
        core_count = self._pool.worker_count // max(len(sources), 1)
        # Largest first, so that no worker ends on a long file. The paths are absolute because the
        # caller's working directory may have changed since the workers started.
        futures = {
            source.path: self._pool.submit(task, source.make_absolute(), core_count)
            for source in sorted(sources, key=lambda source: -source.files[0].get_size_bytes())
        }
        try:
            self.progress(Progress(stage, 0, len(futures)))
            for done_count, future in enumerate(as_completed(futures.values()), 1):
                if isinstance(error := future.exception(), ModelsUnavailableError | UsageError):
                    raise error
                self.progress(Progress(stage, done_count, len(futures)))
        finally:  # after an interrupt, the pool may be used again
            for future in futures.values():
                future.cancel()
        return {
            source.path: result
            for source in sources
            if (result := self.collect_result(futures[source.path], source.path)) is not None
        }

    def _analyze_files(
        self,
        stage: ProgressStage,
        task: Callable[[RecordingSource, int], FileAnalysis],
        inputs: Sequence[Path | RecordingSource],
    ) -> dict[Path, FileAnalysis]:
        analyses = self.map_files(stage, task, inputs)
        self.warnings += [
            f"{path} is damaged: {analysis.quality.damage}"
            for path, analysis in analyses.items()
            if analysis.quality.damage
        ]
        return analyses


def _find_speaker_inputs(speakers: Speakers) -> dict[str, list[RecordingSource]]:
    if isinstance(speakers, Mapping):
        return {name: find_single_files(inputs, name) for name, inputs in speakers.items()}
    return {
        name: [RecordingSource((InputFile(path),)) for path in paths]
        for name, paths in find_speaker_recordings(speakers).items()
    }


def assign_file_ids(paths: Sequence[Path]) -> dict[Path, str]:
    """Return each file's id, which does not depend on how its path is written."""
    normalized_paths = [Path(normalize_filename(str(normalize_path(path)))) for path in paths]
    return dict(zip(paths, generate_file_ids(normalized_paths), strict=True))
