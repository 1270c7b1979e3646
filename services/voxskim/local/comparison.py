"""The `compare` file tool. It stores nothing and never reads a case."""

import functools
import hashlib

from threadpoolctl import threadpool_limits

from voxskim.audio.decode import decode_source
from voxskim.audio.discovery import StrPath, normalize_filename
from voxskim.audio.sources import AudioInputs, RecordingSource, find_single_files
from voxskim.comparison.results import Comparison, assign_file_names
from voxskim.comparison.scoring import compare_analyzed_files
from voxskim.comparison.sides import AnalyzedFile
from voxskim.engines.defaults import DEFAULT_ENGINE
from voxskim.infra.process_pool import WorkerPool
from voxskim.local.batch import Batch
from voxskim.local.results import ProgressHook
from voxskim.local.tasks import EngineConfig, load_cached_engine
from voxskim.methods.registry import EMBEDDING_METHOD
from voxskim.speech.stages.analyze import analyze_clip_voices


def compare(
    known: AudioInputs,
    questioned: AudioInputs,
    *,
    known_voice: int | None = None,
    engine: str = DEFAULT_ENGINE,
    fitted: StrPath | bytes | None = None,
    jobs: int | None = None,
    progress: ProgressHook | None = None,
) -> Comparison:
    """Weigh the evidence that the person of `known` speaks in `questioned`.

    The result's `llr` is None if the recordings allow no comparison, and its `outcome` says why.
    `known_voice` is the number of the known person's voice, if `known` has several.
    """
    known_sources = find_single_files(known, memory_directory="known")
    sources = known_sources + find_single_files(questioned, memory_directory="questioned")
    with WorkerPool(jobs) as pool:
        batch = Batch(pool, engine, EMBEDDING_METHOD, fitted, progress)
        task = functools.partial(_analyze_source, engine_config=batch.engine_config)
        results = batch.map_files("comparing", task, sources)
    results |= {failure.path: AnalyzedFile.from_error(failure.reason) for failure in batch.failures}
    files = [results[source.path] for source in sources]
    with threadpool_limits(1):
        comparison = compare_analyzed_files(
            files[: len(known_sources)], files[len(known_sources) :], batch.engine, known_voice
        )
    return assign_file_names(comparison, [normalize_filename(str(s.path)) for s in sources])


def _analyze_source(
    source: RecordingSource, core_count: int, engine_config: EngineConfig
) -> AnalyzedFile:
    audio = decode_source(source)
    voices = analyze_clip_voices(audio.samples, load_cached_engine(engine_config))
    with source.files[0].open() as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    return AnalyzedFile.from_analysis(sha256, audio, voices)
