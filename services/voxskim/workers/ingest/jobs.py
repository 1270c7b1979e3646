"""The job and RPC handlers for the `decode` stage."""

import io
import math
from typing import BinaryIO

import numpy as np

from voxskim import v1
from voxskim.audio.decode import DecodedAudio, decode_audio, join_legs
from voxskim.audio.raw_format import RawFormat
from voxskim.audio.serialization import serialize_audio
from voxskim.errors import UnreadableAudioError
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.speech.voice import Pcm
from voxskim.workers.case_store import CaseObjectStore
from voxskim.workers.job_context import JobContext

_SAMPLES_PER_PEAK = 160
_MAX_CLIP_BYTES = 16 << 20
_MAX_CLIP_SECONDS = 600


def handle_decode_job(job: v1.Job, context: JobContext) -> v1.JobResult:
    task, case_store = job.decode, CaseObjectStore(context.store, job.engine, job.case_uid)
    raw_format = None
    if task.HasField("raw_format"):
        stated = task.raw_format
        raw_format = RawFormat(stated.encoding, stated.sample_rate, stated.channel_count)
    with case_store.open(task.original_key) as file:
        audio = _decode_file(file, task.extension, raw_format=raw_format)
    if task.second_original_key:
        with case_store.open(task.second_original_key) as file:
            second_leg = _decode_file(file, task.second_extension, raw_format=raw_format)
        audio = join_legs([audio, second_leg])
    case_store.put(task.audio_key, serialize_audio(audio.samples))
    case_store.put(task.peaks_key, _compute_peaks(audio.samples))
    channel_count, sample_count = audio.samples.shape
    decoded = v1.Decoded(
        sample_count=sample_count,
        channel_count=channel_count,
        quality=_build_quality_message(audio),
    )
    return v1.JobResult(job=job, decoded=decoded)


def decode_clip(request: v1.DecodeClipRequest, store: ObjectStore) -> v1.DecodeClipResponse:
    if (size_bytes := len(request.clip.content)) > _MAX_CLIP_BYTES:
        raise UnreadableAudioError(
            f"a clip is at most {_MAX_CLIP_BYTES >> 20} MiB, not {size_bytes:,} bytes"
        )
    audio = _decode_file(
        io.BytesIO(request.clip.content), request.clip.extension, _MAX_CLIP_SECONDS
    )
    return v1.DecodeClipResponse(
        audio=serialize_audio(audio.samples), quality=_build_quality_message(audio)
    )


def _decode_file(
    file: BinaryIO,
    extension: str,
    max_duration_seconds: float = math.inf,
    raw_format: RawFormat | None = None,
) -> DecodedAudio:
    name = f"audio.{extension.lstrip('.')}"
    try:
        return decode_audio(
            file, name, max_duration_seconds=max_duration_seconds, raw_format=raw_format
        )
    except UnreadableAudioError as error:
        # The cause goes into results, dead letters and logs, so it must not quote the file.
        cause = str(error).removeprefix(f"{name}: ").partition(": it starts with")[0]
        raise UnreadableAudioError(cause) from None


def _build_quality_message(audio: DecodedAudio) -> v1.Quality:
    quality = audio.quality
    return v1.Quality(
        snr_db=quality.snr, clipped_fraction=quality.clipping, damage=quality.damage or ""
    )


def _compute_peaks(samples: Pcm) -> bytes:
    """Return one byte per `_SAMPLES_PER_PEAK` samples: the largest magnitude in any channel."""
    starts = np.arange(0, samples.shape[1], _SAMPLES_PER_PEAK)
    maxima = np.maximum.reduceat(samples, starts, axis=1).max(axis=0).astype(np.int32)
    minima = np.minimum.reduceat(samples, starts, axis=1).min(axis=0).astype(np.int32)
    return bytes(np.minimum(np.maximum(maxima, -minima) // 128, 255).astype(np.uint8))
