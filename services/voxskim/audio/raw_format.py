"""Audio without a header: its format comes from the file's extension, or from the user."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple, Self

from voxskim.audio.limits import MAX_CHANNELS, SUPPORTED_SAMPLE_RATES
from voxskim.errors import UsageError

RAW_FORMAT_EXAMPLE = "s16le:8000:2"


class RawDemuxer(NamedTuple):
    format: str  # FFmpeg's name
    options: dict[str, str]
    decoder: str | None = None  # replaces the decoder of `format`


_PCM_ENCODINGS = ("s16le", "s16be", "s24le", "s32le", "f32le", "u8", "s8", "ulaw", "alaw")
_G726_CODE_BITS = {f"g726-{8 * bits}": bits for bits in (2, 3, 4, 5)}
_FIXED_SAMPLE_RATES = {"gsm": 8000, "g722": 16000, "g723": 8000, "g729": 8000}
_FFMPEG_FORMATS = {"ulaw": "mulaw", "g723": "g723_1"}
ENCODINGS = (*_PCM_ENCODINGS, *_FIXED_SAMPLE_RATES, *_G726_CODE_BITS, "vox")


@dataclass(frozen=True)
class RawFormat:
    encoding: str
    sample_rate: int = 8000
    channel_count: int = 1  # interleaved

    def __post_init__(self) -> None:
        if self.encoding not in ENCODINGS:
            raise UsageError(
                f"The raw encoding {self.encoding!r} is none of {', '.join(ENCODINGS)}."
            )
        if self.sample_rate not in SUPPORTED_SAMPLE_RATES:
            raise UsageError(
                f"The raw sample rate {self.sample_rate} is outside"
                f" {SUPPORTED_SAMPLE_RATES[0]} to {SUPPORTED_SAMPLE_RATES[-1]} Hz."
            )
        if self.sample_rate != (rate := _FIXED_SAMPLE_RATES.get(self.encoding, self.sample_rate)):
            raise UsageError(f"{self.encoding} is always {rate} Hz, not {self.sample_rate} Hz.")
        max_count = MAX_CHANNELS if self.encoding in _PCM_ENCODINGS else 1
        if not 1 <= self.channel_count <= max_count:
            raise UsageError(
                f"The raw channel count {self.channel_count} is outside 1 to {max_count},"
                f" the range for {self.encoding}."
            )

    def __str__(self) -> str:
        return f"{self.encoding}:{self.sample_rate}:{self.channel_count}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `ENCODING[:RATE[:CHANNELS]]`."""
        match = re.fullmatch(r"([\w-]+)(?:[:,](\d{1,9})(?:[:,](\d{1,9}))?)?", text.strip().lower())
        if not match:
            raise UsageError(
                f"The raw format {text!r} is not ENCODING:RATE:CHANNELS,"
                f" as in {RAW_FORMAT_EXAMPLE}."
            )
        sample_rate = match[2] or _FIXED_SAMPLE_RATES.get(match[1], 8000)
        return cls(match[1], int(sample_rate), int(match[3] or 1))

    def applies_to(self, path: PurePath) -> bool:
        """Return False if the extension of `path` names another encoding or a container."""
        suffix = path.suffix.lower()
        implied = HEADERLESS_FORMATS.get(suffix)
        return (
            suffix in (".raw", ".pcm", ".bin", ".dat", f".{self.encoding}")
            or not suffix[1:2].isalpha()
            or (implied is not None and implied.encoding == self.encoding)
        )

    def get_demuxer(self) -> RawDemuxer:
        is_fixed_rate = self.encoding in _FIXED_SAMPLE_RATES  # their demuxers take no options
        options = {} if is_fixed_rate else {"sample_rate": str(self.sample_rate)}
        if self.encoding == "vox":  # FFmpeg has no demuxer for it; a byte holds two samples
            return RawDemuxer("u8", {"sample_rate": str(self.sample_rate // 2)}, "adpcm_ima_oki")
        if bits := _G726_CODE_BITS.get(self.encoding):  # RFC 3551 packs the low bits first
            return RawDemuxer("g726le", options | {"code_size": str(bits)})
        if self.channel_count > 1:
            options["ch_layout"] = f"{self.channel_count}c"
        return RawDemuxer(_FFMPEG_FORMATS.get(self.encoding, self.encoding), options)


# By the extensions that Asterisk uses.
HEADERLESS_FORMATS = {
    **{f".{name}": RawFormat(name, rate) for name, rate in _FIXED_SAMPLE_RATES.items()},
    **{f".{name}": RawFormat(name) for name in (*_G726_CODE_BITS, "vox")},
    **dict.fromkeys([".ulaw", ".ul", ".mu", ".ulw", ".pcm"], RawFormat("ulaw")),
    **dict.fromkeys([".alaw", ".al", ".alw"], RawFormat("alaw")),
    **dict.fromkeys([".sln", ".slin"], RawFormat("s16le")),
    **{f".sln{khz}": RawFormat("s16le", khz * 1000) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": RawFormat("s16le", 44100),
}
