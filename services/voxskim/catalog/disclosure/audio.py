"""The audio files of a bundle: originals, playable copies and redacted copies."""

import hashlib
import math
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from voxskim.audio.serialization import read_audio_range
from voxskim.catalog import keys
from voxskim.catalog.db.tables import RecordingRow
from voxskim.catalog.disclosure.content import DisclosedRecording
from voxskim.catalog.errors import CatalogError
from voxskim.catalog.recordings.playback import CHUNK_SAMPLES, build_wav_header
from voxskim.formats.safe_names import sanitize_file_name
from voxskim.infra.storage.object_store import CHUNK_BYTES, ObjectStore
from voxskim.speech.voice import SAMPLE_RATE

_SAMPLE_BYTES = 2
_PLAYABLE_SAMPLE_RATES = range(8000, 96_001)  # in every browser


class AudioFile(NamedTuple):
    path: str  # relative to the recording's directory
    size_bytes: int
    chunks: Iterator[bytes]
    is_playable: bool


@dataclass(frozen=True)
class AudioReader:
    store: ObjectStore
    key_prefix: str  # of the case

    def list_files(self, recording: DisclosedRecording) -> list[AudioFile]:
        """Return the files, of which at most one is playable. None is read before its `chunks`."""
        if recording.redactions:
            return [self._build_copy("redacted.wav", recording)]
        row = recording.row
        originals = [("original", row.file, row.original_key, row.size, row.sha256)]
        if row.second_original_key:
            second_leg = row.second_original_key, row.second_size, row.second_sha256
            originals.append(("second-leg", row.second_file, *second_leg))
        is_playable = len(originals) == 1 and self._is_plain_wav(row)
        files = [
            AudioFile(
                f"{directory}/{sanitize_file_name(file_name or f'recording-{row.id}')}",
                size_bytes,
                self._iter_original_chunks(row.id, key, sha256),
                is_playable,
            )
            for directory, file_name, key, size_bytes, sha256 in originals
        ]
        if recording.audio_row.channels and not is_playable:
            files.append(self._build_copy("playable.wav", recording))
        return files

    def _is_plain_wav(self, row: RecordingRow) -> bool:
        """Whether the original is 16-bit PCM whose header agrees with the decoded audio."""
        if row.raw_format or not row.file.lower().endswith(".wav"):
            return False
        with self.store.open(self.key_prefix + row.original_key) as file:
            try:
                with wave.open(file, "rb") as reader:
                    header = reader.getparams()
            except wave.Error, EOFError, RuntimeError:  # the last is for a chunk past the end
                return False
        return (
            header.sampwidth == _SAMPLE_BYTES
            and header.nchannels <= 2
            and header.framerate in _PLAYABLE_SAMPLE_RATES
            and math.isclose(header.nframes / header.framerate, row.duration, abs_tol=0.01)
        )

    def _iter_original_chunks(self, recording_id: int, key: str, sha256: str) -> Iterator[bytes]:
        digest = hashlib.sha256()
        with self.store.open(self.key_prefix + key) as file:
            for chunk in iter(partial(file.read, CHUNK_BYTES), b""):
                digest.update(chunk)
                yield chunk
        if digest.hexdigest() != sha256:
            raise CatalogError(
                f"The stored original of recording {recording_id} has the SHA-256"
                f" {digest.hexdigest()}, not {sha256}. Restore the object from a backup.",
                "ORIGINAL_DAMAGED",
            )

    def _build_copy(self, path: str, recording: DisclosedRecording) -> AudioFile:
        """Return the decoded audio as WAV, with zeros in the redacted ranges of every channel."""
        row, ranges = recording.audio_row, recording.redacted_ranges
        sample_count = round(row.duration * SAMPLE_RATE)
        header = build_wav_header(sample_count, row.channels)
        read_bytes = partial(self.store.get, self.key_prefix + keys.build_audio_key(row.id))

        def iter_chunks() -> Iterator[bytes]:
            yield header
            for offset in range(0, sample_count, CHUNK_SAMPLES):
                chunk_end = min(offset + CHUNK_SAMPLES, sample_count)
                samples = read_audio_range(
                    read_bytes, offset / SAMPLE_RATE, chunk_end / SAMPLE_RATE
                )
                for start_seconds, end_seconds in ranges:
                    start = max(math.floor(start_seconds * SAMPLE_RATE) - offset, 0)
                    stop = max(math.ceil(end_seconds * SAMPLE_RATE) - offset, 0)
                    samples[:, start:stop] = 0
                yield samples.T.astype("<i2").tobytes()

        size_bytes = len(header) + sample_count * row.channels * _SAMPLE_BYTES
        return AudioFile(path, size_bytes, iter_chunks(), is_playable=True)
