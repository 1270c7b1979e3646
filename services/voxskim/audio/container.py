"""Opening a file with FFmpeg, restricted so that it cannot read any other file or URL."""

import io
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO

import av
from av.container import InputContainer

from voxskim.audio.discovery import is_text
from voxskim.audio.limits import check_file_size
from voxskim.audio.raw_format import HEADERLESS_FORMATS, RAW_FORMAT_EXAMPLE, RawFormat
from voxskim.errors import UnreadableAudioError

# None of these formats references other files, as playlists do.
_ALLOWED_FORMATS = (
    "wav,w64,aiff,au,caf,nistsphere,voc,sox,flac,ape,wv,tta,mp3,aac,ac3,eac3,ogg,amr,ilbc,qcp,dss,"
    "mov,matroska,asf,avi,flv,mpeg,mpegts"
)
_CONTAINER_SIGNATURES = (
    b"RIFF",
    b"RF64",
    b"OggS",
    b"fLaC",
    b"ID3\2",
    b"ID3\3",
    b"ID3\4",
    b".snd",
    b"#!AM",
)
_ARCHIVE_SIGNATURES = (b"PK\3\4", b"7z\xbc\xaf", b"Rar!\x1a", b"\x1f\x8b\x08")
_METADATA_SIGNATURES = (b"ID3", b"id3", b"TAG", b"LIST", b"APETAG")
_STREAMED_WAV_SIZE_BYTES = 0x7FFF0000  # a writer that cannot seek declares about 2 or 4 GiB
_MAX_OGG_PAGE_BYTES = 65307
_HEADER_BYTES = 512


@dataclass(frozen=True)
class AudioSource:
    """A seekable file, and the demuxer settings derived from its extension and header."""

    file: BinaryIO
    size_bytes: int
    format: str | None  # the FFmpeg format of a headerless file; None to detect it
    demuxer_options: dict[str, str]
    is_truncated: bool = False
    decoder: tuple[str, int] | None = None  # a codec and sample rate that replace the demuxer's

    def open_container(self) -> InputContainer:
        self.file.seek(0)
        whitelists = {
            "format_whitelist": self.format or _ALLOWED_FORMATS,
            "protocol_whitelist": "none",
        }
        try:
            return av.open(
                _AnonymousFile(self.file),
                "r",
                format=self.format,
                container_options=whitelists | self.demuxer_options,
                buffer_size=1 << 16,
            )
        except av.FFmpegError:
            raise UnreadableAudioError(
                "it is not audio in a known format, or its header is damaged"
            ) from None

    def peek_bytes(self, offset: int, length: int) -> bytes:
        position = self.file.tell()
        data = _read_range(self.file, max(offset, 0), length)
        self.file.seek(position)
        return data


def probe_source(file: BinaryIO, name: str, raw_format: RawFormat | None = None) -> AudioSource:
    size_bytes = file.seek(0, io.SEEK_END)
    check_file_size(size_bytes)
    header = _read_range(file, 0, _HEADER_BYTES)
    if is_text(header):
        raise UnreadableAudioError(f"it is text, not audio: it starts with {header[:24]!r}")
    if header.startswith(b"RIFX"):
        raise UnreadableAudioError("big-endian WAV (RIFX) is not supported; convert it to WAV")
    if header.startswith(_ARCHIVE_SIGNATURES):
        raise UnreadableAudioError("it is an archive, not audio; unpack it")
    if not header.startswith(_CONTAINER_SIGNATURES):
        suffix = PurePath(name).suffix.lower()
        if raw_format := raw_format or HEADERLESS_FORMATS.get(suffix):
            demuxer = raw_format.get_demuxer()
            decoder = (demuxer.decoder, raw_format.sample_rate) if demuxer.decoder else None
            return AudioSource(file, size_bytes, demuxer.format, demuxer.options, decoder=decoder)
        if suffix == ".raw":
            raise UnreadableAudioError(
                "it has no header, so state its encoding, sample rate and channels:"
                f" --raw-format {RAW_FORMAT_EXAMPLE} is 16-bit stereo at 8 kHz,"
                " and s16le:8000:1 is mono"
            )
    if header.startswith(b"OggS"):
        tail = _read_range(file, max(size_bytes - _MAX_OGG_PAGE_BYTES, 0), _MAX_OGG_PAGE_BYTES)
        return AudioSource(file, size_bytes, None, {}, _is_ogg_page_truncated(tail))
    if not header.startswith(b"RIFF"):
        return AudioSource(file, size_bytes, None, {})

    declared_bytes = int.from_bytes(header[4:8], "little") + 8
    # An interrupted recorder leaves audio past the size that it last wrote.
    has_stale_size = size_bytes > declared_bytes + _HEADER_BYTES and not _read_range(
        file, declared_bytes, 8
    ).startswith(_METADATA_SIGNATURES)
    # Some writers count the first 8 bytes too, or a pad byte that they do not write.
    is_truncated = size_bytes + 64 < declared_bytes < _STREAMED_WAV_SIZE_BYTES
    return AudioSource(
        file, size_bytes, None, {"ignore_length": str(int(has_stale_size))}, is_truncated
    )


def _read_range(file: BinaryIO, offset: int, length: int) -> bytes:
    file.seek(offset)
    return file.read(length)


def _is_ogg_page_truncated(tail: bytes) -> bool:
    """A page is a 27-byte header ending in the segment count, the sizes, then the segments."""
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


class _AnonymousFile:
    """A file wrapper without `name`, so that FFmpeg detects the format from the content."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except OSError, ValueError, OverflowError:  # a corrupt index can give any offset
            return -1
