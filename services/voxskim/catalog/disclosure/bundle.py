"""Streaming a bundle. Its lists are spooled to disk, so that memory holds one batch of calls."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import batched
from tempfile import TemporaryFile
from typing import Any

from voxskim.catalog.disclosure import documents
from voxskim.catalog.disclosure.audio import AudioReader
from voxskim.catalog.disclosure.content import DisclosedRecording, WithheldRecording
from voxskim.catalog.disclosure.documents import WithholdingEntry
from voxskim.catalog.disclosure.pages import STATIC_DIRECTORY, render_page
from voxskim.formats.exports import Cell
from voxskim.formats.streaming import iter_csv_chunks
from voxskim.formats.transcripts import format_transcript
from voxskim.formats.zip_stream import ZipStream

_ROWS_PER_CHUNK = 1000
# Audio hardly compresses, but streaming readers cannot find the end of a stored member.
_AUDIO_DEFLATE_LEVEL = 0
_RECORDING_COLUMNS = ("id", "file", "started_at", "caller", "callee", "sha256", "privileged")
_VOICE_COLUMNS = ("speaker", "label", "llr", "in_model", "speech_seconds", "reviewer")


@dataclass(frozen=True)
class BundleHeader:
    """What `index.html` says of the export."""

    case_name: str
    authority_reference: str
    engine: str
    exported_by: str
    exported_at: datetime
    time_zone: tzinfo
    software_version: str
    include_notes: bool
    lists_privileged: bool  # False if the caller cannot see privileged recordings


class _Spool:
    """An append-only list of JSON values in an anonymous temporary file."""

    def __init__(self, stack: ExitStack) -> None:
        self._file = stack.enter_context(TemporaryFile("w+", encoding="ascii"))  # noqa: SIM115
        self.count = 0

    def append(self, value: object) -> None:
        self._file.write(f"{json.dumps(value)}\n")
        self.count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return map(json.loads, self._file)


class BundleWriter:
    """Writes one bundle. `stack` owns its temporary files."""

    def __init__(self, header: BundleHeader, audio_reader: AudioReader, stack: ExitStack) -> None:
        self._header, self._audio_reader, self._archive = header, audio_reader, ZipStream()
        self._summaries, self._withholding_log = _Spool(stack), _Spool(stack)
        self._checksum_lines = _Spool(stack)
        self.recording_ids: list[int] = []  # of the disclosed recordings
        self.checksums_sha256 = ""  # of the file SHA256SUMS

    def write_members(
        self, items: Iterable[DisclosedRecording | WithheldRecording]
    ) -> Iterator[bytes]:
        for item in items:
            if isinstance(item, WithheldRecording):
                self._withholding_log.append(WithholdingEntry(item.id, "recording", item.reason))
            else:
                yield from self._write_recording(item)
        for path in sorted(STATIC_DIRECTORY.iterdir()):
            yield from self._write_content(path.name, path.read_bytes())
        label_columns = ["recording", *_RECORDING_COLUMNS[1:], *_VOICE_COLUMNS]
        yield from self._write_csv("labels.csv", label_columns, self._iter_label_rows())
        yield from self._write_csv("withheld.csv", WithholdingEntry._fields, self._withholding_log)
        index_chunks = render_page(
            "index.html",
            header=self._header,
            recordings=self._summaries,
            withholding_log=map(WithholdingEntry._make, self._withholding_log),
            has_withheld=bool(self._withholding_log.count),
        )
        yield from self._write_member("index.html", index_chunks)
        digest = hashlib.sha256()
        lines = _iter_hashed_chunks((line.encode() for line in self._checksum_lines), digest)
        yield from self._archive.write_member("SHA256SUMS", lines, None)
        self.checksums_sha256 = digest.hexdigest()

    def write_directory(self) -> Iterator[bytes]:
        return self._archive.write_directory()

    def _write_recording(self, recording: DisclosedRecording) -> Iterator[bytes]:
        directory = f"recordings/{recording.row.id}"
        audio_files = self._audio_reader.list_files(recording)
        for file in audio_files:
            path = f"{directory}/{file.path}"
            yield from self._write_member(path, file.chunks, file.size_bytes, _AUDIO_DEFLATE_LEVEL)
        document = documents.build_recording_document(recording, self._header.time_zone)
        document |= {
            "audio_files": [file.path for file in audio_files],
            "playable_file": next((file.path for file in audio_files if file.is_playable), None),
            "transcribed": bool(recording.transcript),
        }
        texts = {"recording.json": json.dumps(document, ensure_ascii=False) + "\n"}
        if transcript := documents.add_redaction_markers(recording):
            texts["transcript.txt"] = format_transcript(transcript, "txt")
            texts["transcript.json"] = format_transcript(transcript, "json")
        for name, text in texts.items():
            yield from self._write_content(f"{directory}/{name}", text.encode())
        page_chunks = render_page(
            "recording.html", recording=document, transcript=transcript, text_files=list(texts)
        )
        yield from self._write_content(f"{directory}/recording.html", b"".join(page_chunks))

        for voice in document["voices"]:
            del voice["turns"]
        self._summaries.append(document | {"notes": []})
        self.recording_ids.append(recording.row.id)
        for entry in documents.iter_redaction_entries(recording, self._header.include_notes):
            self._withholding_log.append(entry)

    def _iter_label_rows(self) -> Iterator[list[Cell]]:
        for summary in self._summaries:
            for voice in summary["voices"] or [{}]:
                cells = [*map(summary.get, _RECORDING_COLUMNS), *map(voice.get, _VOICE_COLUMNS)]
                yield [str(cell).lower() if isinstance(cell, bool) else cell for cell in cells]

    def _write_csv(
        self, path: str, columns: Iterable[str], rows: Iterable[list[Cell]]
    ) -> Iterator[bytes]:
        texts = iter_csv_chunks(list(columns), batched(rows, _ROWS_PER_CHUNK, strict=False))
        return self._write_member(path, (text.encode() for text in texts))

    def _write_content(self, path: str, content: bytes) -> Iterator[bytes]:
        return self._write_member(path, [content], len(content))

    def _write_member(
        self,
        path: str,
        chunks: Iterable[bytes],
        size_bytes: int | None = None,
        level: int = 1,
    ) -> Iterator[bytes]:
        digest = hashlib.sha256()
        hashed_chunks = _iter_hashed_chunks(chunks, digest)
        yield from self._archive.write_member(path, hashed_chunks, size_bytes, level)
        self._checksum_lines.append(f"{digest.hexdigest()}  {path}\n")


def _iter_hashed_chunks(chunks: Iterable[bytes], digest: Any) -> Iterator[bytes]:
    for chunk in chunks:
        digest.update(chunk)
        yield chunk
