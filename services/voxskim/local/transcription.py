"""The `transcribe` file tool. It stores nothing and never reads a case."""

import functools
import os
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Unpack

from voxskim.audio.decode import decode_source
from voxskim.audio.discovery import StrPath
from voxskim.audio.sources import AudioInputs, RecordingSource, find_sources
from voxskim.engines.whisper import DEFAULT_MODEL
from voxskim.engines.whisper.models import PreparedModel, prepare_model
from voxskim.engines.whisper.recognizer import load_recognizer, validate_device
from voxskim.formats.dataframes import build_dataframe
from voxskim.infra.process_pool import WorkerPool
from voxskim.local.api import skim
from voxskim.local.batch import Batch, EngineOptions, Speakers
from voxskim.local.results import LabelledVoice, ProgressHook, Recording, Report, SkimResult
from voxskim.speech.languages import parse_language_code
from voxskim.speech.stages.transcribe import transcribe_recording
from voxskim.speech.transcript import Segment, Transcript, group_segments

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class TranscribedRecording(Recording):
    """A transcript is a lead for a person to check, never proof."""

    transcript: Transcript  # a word's `voice_index` is an index into `voices`

    @property
    def language(self) -> str:
        return self.transcript.language

    @property
    def segments(self) -> list[Segment]:
        return group_segments(self.transcript.words)

    def get_speaker(self, segment: Segment) -> str:
        return self.voices[segment.voice_index].label


@dataclass(frozen=True)
class TranscribeResult(Report):
    model: str
    model_digest: str
    recordings: tuple[TranscribedRecording, ...]

    def to_dataframe(self) -> pandas.DataFrame:
        """Return one row per segment. This needs pandas."""
        rows = [
            (r.id, segment.start, segment.end, r.get_speaker(segment), segment.text, r.language)
            for r in self.recordings
            for segment in r.segments
        ]
        columns = {"recording": str, "start": float, "end": float}
        return build_dataframe(columns | dict.fromkeys(["speaker", "text", "language"], str), rows)


@dataclass(frozen=True)
class _DiarizedSource(RecordingSource):
    voices: tuple[LabelledVoice, ...] = ()


def transcribe(
    calls: AudioInputs,
    speakers: Speakers | None = None,
    *,
    language: str | None = None,
    model: StrPath = DEFAULT_MODEL,
    device: str = "cpu",
    **options: Unpack[EngineOptions],
) -> TranscribeResult:
    """Label the voices as `skim` does, and transcribe what each one says.

    `model` is a Whisper size or a directory. If `language` is None, it is detected for each voice.
    `options` are those of `Skimmer`.
    """
    sources = find_sources(calls)
    _validate_options(model, language, device)  # before the work of skimming
    return transcribe_skim_result(
        skim(sources, speakers, **options),
        sources,
        language=language,
        model=model,
        device=device,
        jobs=options.get("jobs"),
        progress=options.get("progress"),
    )


def transcribe_skim_result(
    skim_result: SkimResult,
    sources: AudioInputs | None = None,
    *,
    language: str | None = None,
    model: StrPath = DEFAULT_MODEL,
    device: str = "cpu",
    jobs: int | None = None,
    progress: ProgressHook | None = None,
) -> TranscribeResult:
    """Transcribe the voices of `skim_result`. `sources` defaults to its recordings' paths."""
    prepared_model, language = _validate_options(model, language, device)
    recordings = {recording.path: recording for recording in skim_result.recordings}
    if sources is None:
        sources = list(recordings)
    diarized_sources = [
        _DiarizedSource(source.files, source.raw_format, recordings[source.path].voices)
        for source in (find_sources(sources) if recordings else ())
        if source.path in recordings
    ]
    task = functools.partial(
        _transcribe_source, model=prepared_model, language=language, device=device
    )
    # Each process holds a copy of the model, so one process uses a GPU unless `jobs` is given.
    with WorkerPool(jobs or (None if device == "cpu" else 1)) as pool:
        batch = Batch(pool, skim_result.engine, None, None, progress)
        transcripts = batch.map_files("transcribing", task, diarized_sources)
    report_fields = {field.name: getattr(skim_result, field.name) for field in fields(Report)}
    report_fields["failures"] += tuple(batch.failures)
    return TranscribeResult(
        **report_fields,
        model=prepared_model.name,
        model_digest=prepared_model.digest,
        recordings=tuple(
            TranscribedRecording(**vars(recording), transcript=transcripts[path])
            for path, recording in recordings.items()
            if path in transcripts
        ),
    )


def _validate_options(
    model: StrPath, language: str | None, device: str
) -> tuple[PreparedModel, str | None]:
    """Return the model and the language code."""
    code = None if language is None else parse_language_code(language)
    validate_device(device)
    return prepare_model(os.fspath(model)), code


def _transcribe_source(
    source: RecordingSource,
    core_count: int,
    model: PreparedModel,
    language: str | None,
    device: str,
) -> Transcript:
    assert isinstance(source, _DiarizedSource)
    recognizer = load_recognizer(model, device, max(core_count, 1))
    return transcribe_recording(decode_source(source).samples, source.voices, recognizer, language)
