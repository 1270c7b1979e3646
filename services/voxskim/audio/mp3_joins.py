"""The metadata between MP3 files that were concatenated byte for byte."""

import av
from av.audio.stream import AudioStream

FRAME_COUNT_TAGS = (b"Xing", b"Info", b"VBRI")

_TAG_OFFSETS = (13, 21, 36)  # after the frame header and each size of side information
_ID3V1_BYTES = 128
_ID3V2_HEADER_BYTES = 10
_ENCODER_DELAY_SAMPLES = 1105


class Mp3JoinFilter:
    """Finds the tags and the encoder delay of each later file, which FFmpeg takes for audio."""

    def __init__(self) -> None:
        self._tag_end_offset = 0
        self._delay_samples = 0

    def is_metadata(self, packet: av.Packet[AudioStream]) -> bool:
        data, position = bytes(packet), packet.pos or 0
        id3v2 = data[_ID3V1_BYTES:] if data.startswith(b"TAG") else data
        if id3v2.startswith(b"ID3") and len(id3v2) >= _ID3V2_HEADER_BYTES:
            tag_bytes = sum(byte << 7 * index for index, byte in enumerate(id3v2[9:5:-1]))
            self._tag_end_offset = position + len(data) - len(id3v2) + tag_bytes
        elif not (
            0 < position < self._tag_end_offset
            or data.startswith((b"TAG", b"APETAG"))
            or any(data.startswith(FRAME_COUNT_TAGS, offset) for offset in _TAG_OFFSETS)
        ):
            return False
        self._delay_samples = _ENCODER_DELAY_SAMPLES
        return True

    def is_encoder_delay(self, frame: av.AudioFrame) -> bool:
        self._delay_samples = max(self._delay_samples - frame.samples, 0)
        return self._delay_samples > 0
