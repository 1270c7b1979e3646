import contextlib
import functools
import io
import os
import struct
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.builders import make_silence, make_speech, make_tone

from voxskim.audio import limits
from voxskim.audio.decode import decode_audio, join_legs
from voxskim.audio.mixdown import mix_down
from voxskim.audio.raw_format import RawFormat
from voxskim.errors import UnreadableAudioError, UsageError

SPEECH = make_speech("core-en", 4)


def encode_audio(samples=SPEECH, rate=8000, format="WAV", subtype=None, **options):
    file = io.BytesIO()
    soundfile.write(file, samples.T, rate, subtype, format=format, **options)
    return file.getvalue()


def resample_speech(rate):
    return soxr.resample(SPEECH.T / 32768, 8000, rate).T


def mux_tracks(format, codec, tracks, offsets=(0,), delay=0, options=None):
    """Return a file with a stream for each track, which is played from each offset in seconds.

    Each track starts `delay` seconds after the one before.
    """
    file = io.BytesIO()
    with av.open(file, "w", format=format, options=options) as container:
        streams = [container.add_stream(codec, rate=8000, layout="mono") for _ in tracks]
        for stream, track in zip(streams, tracks, strict=True):
            for offset in offsets:
                for start in range(0, track.shape[1], 160):
                    frame = av.AudioFrame.from_ndarray(track[:, start : start + 160], layout="mono")
                    frame.sample_rate, frame.time_base = 8000, Fraction(1, 8000)
                    frame.pts = (offset + delay * stream.index) * 8000 + start
                    container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return file.getvalue()


def decode_bytes(data, name="call.wav"):
    return decode_audio(io.BytesIO(data), name)


def correlate_with_speech(samples):
    """Return the correlation with SPEECH, at the best of the delays that codecs add."""
    reference, decoded = SPEECH[0, 4000:12000].astype(float), samples[0, 4000:13200].astype(float)
    delay = np.correlate(decoded, reference).argmax()
    return np.corrcoef(reference, decoded[delay : delay + len(reference)])[0, 1]


def encode_wav_with_sizes(riff, data):
    wav = bytearray(encode_audio())
    wav[4:8], wav[40:44] = struct.pack("<I", riff), struct.pack("<I", data)
    return bytes(wav)


ENCODERS_BY_FILENAME = {
    "pcm.wav": encode_audio,
    "ulaw.wav": lambda: encode_audio(subtype="ULAW"),
    "wav49.WAV": lambda: encode_audio(subtype="GSM610"),
    "24-bit.wav": lambda: encode_audio(resample_speech(44100), 44100, subtype="PCM_24"),
    "unfinished.wav": lambda: encode_wav_with_sizes(0, 0),
    "stale.wav": lambda: encode_wav_with_sizes(16036, 16000),
    "streamed.wav": lambda: encode_wav_with_sizes(2**32 - 1, 2**32 - 1),
    "tagged.wav": lambda: encode_audio() + b"ID3\3" + bytes(9000),
    "mp3-inside.wav": lambda: encode_audio(format="MP3"),
    "wav-inside.gsm": encode_audio,
    "no-extension": lambda: encode_audio(format="FLAC"),
    "note.opus": lambda: encode_audio(resample_speech(48000), 48000, "OGG", "OPUS"),
    "memo.m4a": lambda: mux_tracks("mp4", "aac", [SPEECH]),
    "call.mka": lambda: mux_tracks("matroska", "pcm_s16le", [SPEECH]),
    "nist.sph": lambda: encode_audio(format="NIST"),
    "sun.au": lambda: encode_audio(format="AU"),
    "raw.gsm": lambda: encode_audio(format="RAW", subtype="GSM610"),
    "raw.ULAW": lambda: encode_audio(format="RAW", subtype="ULAW"),
    "raw.alaw": lambda: encode_audio(format="RAW", subtype="ALAW"),
    "raw.pcm": lambda: encode_audio(format="RAW", subtype="ULAW"),
    "raw.vox": lambda: encode_audio(SPEECH // 2, format="RAW", subtype="VOX_ADPCM"),
    "raw.g726-32": lambda: mux_tracks("g726le", "g726le", [SPEECH]),
    "raw.sln": SPEECH.tobytes,
    "raw.sln16": lambda: encode_audio(resample_speech(16000), 16000, "RAW", "PCM_16"),
}


@functools.cache
def get_encoded_file(name):
    return ENCODERS_BY_FILENAME[name]()


@pytest.mark.parametrize("name", ENCODERS_BY_FILENAME)
def test_every_format_decodes_to_the_same_audio(name):
    audio = decode_bytes(get_encoded_file(name), name)
    assert audio.samples.dtype == np.int16
    assert audio.duration_seconds == pytest.approx(4, abs=0.2)
    assert correlate_with_speech(audio.samples) > 0.9
    assert audio.quality.damage is None


def test_8khz_pcm_is_lossless_and_keeps_channels():
    stereo = np.tile(np.vstack([SPEECH // 300, -SPEECH]), 6)
    stereo[:, 100] = -32768, 32767
    stereo[:, 90_000:] //= 64  # so that the blocks have different gains
    np.testing.assert_array_equal(decode_bytes(encode_audio(stereo)).samples, stereo)


@pytest.mark.parametrize("scale", [1e-10, 1e-5, 1 / 32768, 1])
def test_float_samples_of_any_scale_keep_precision(scale):
    audio = decode_bytes(encode_audio(SPEECH * scale, subtype="FLOAT"))
    assert correlate_with_speech(audio.samples) > 0.9999
    assert audio.quality.clipping < 0.001


def test_invalid_float_samples_do_not_attenuate_speech():
    samples = SPEECH / 32768
    samples[0, :3] = np.nan, np.inf, 1e9
    audio = decode_bytes(encode_audio(samples, subtype="FLOAT"))
    assert correlate_with_speech(audio.samples) > 0.999
    assert "not numbers" in audio.quality.damage


def test_midstream_format_change_keeps_both_parts():
    stereo = encode_audio(np.tile(resample_speech(16000), (2, 1)), 16000, "MP3")
    audio = decode_bytes(stereo + get_encoded_file("mp3-inside.wav"))
    assert audio.duration_seconds == pytest.approx(8, abs=0.6)
    assert np.abs(audio.samples[:, -16000:]).max() > 3000


def test_each_track_becomes_a_channel():
    other = make_speech("core-it", 3)
    samples = decode_bytes(mux_tracks("matroska", "pcm_s16le", [SPEECH, other])).samples
    np.testing.assert_array_equal(samples, np.vstack([SPEECH, np.hstack([other, make_silence(1)])]))


def test_timestamp_gap_is_filled_with_silence():
    audio = decode_bytes(mux_tracks("matroska", "pcm_s16le", [SPEECH], offsets=(0, 10)))
    np.testing.assert_array_equal(audio.samples, np.hstack([SPEECH, make_silence(6), SPEECH]))


def test_amr_silence_frames_are_not_damage():
    audio = decode_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 50 + b"\x7c" * 50, "mobile.amr")
    assert (audio.duration_seconds, audio.quality.damage) == (2, None)


@pytest.mark.parametrize(
    "name", ["pcm.wav", "mp3-inside.wav", "no-extension", "nist.sph", "note.opus"]
)
def test_truncated_file_is_decoded_and_flagged(name):
    audio = decode_bytes(get_encoded_file(name)[: len(get_encoded_file(name)) * 3 // 4], name)
    assert 1.9 < audio.duration_seconds < 3.5
    assert correlate_with_speech(audio.samples) > 0.9
    assert audio.quality.damage


def test_corrupt_gsm_frames_become_silence():
    data = bytearray(get_encoded_file("raw.gsm"))
    data[3300:4950] = bytes(1650)
    audio = decode_bytes(data, "raw.gsm")
    assert (audio.duration_seconds, audio.quality.damage) == (4, "parts cannot be decoded")
    assert not audio.samples[0, 16000:24000].any()


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.wav", b"", "empty"),
        ("a.wav", encode_audio()[:44], "no audio"),
        ("a.raw", SPEECH.tobytes(), "--raw-format s16le:8000:2"),
        ("a.7z", b"7z\xbc\xaf" + bytes(99), "archive, not audio"),
        ("a.mp3", b"<html>404 Not Found</html>", "text, not audio"),
        ("a.ulaw", '{"error": "non trovato, perché no"}'.encode(), "text, not audio"),
        ("a.gsm", np.random.default_rng(0).bytes(3300), "named like a GSM file"),
        ("a.wav", bytes(5000), "not audio in a known format"),
        ("a.wav", encode_audio(endian="BIG"), "big-endian"),
        ("a.wav", encode_audio(np.tile(SPEECH, (9, 1))), "9 channels, and the limit is 8"),
        ("a.wav", encode_audio(rate=10), "sample rate is 10 Hz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_file_and_cause(name, data, cause):
    with pytest.raises(UnreadableAudioError, match=f"^{name}: .*{cause}"):
        decode_bytes(data, name)


@pytest.mark.parametrize(
    "playlist", ["ffconcat version 1.0\nfile {}\n", "#EXTM3U\n#EXTINF:4,\n{}\n"]
)
def test_playlist_cannot_read_another_file(playlist, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(encode_audio())
    not_text = playlist.format("other.wav").encode() + b"#\xff\xff\n"
    with pytest.raises(UnreadableAudioError, match="not audio in a known format"):
        decode_bytes(not_text, "list.m3u8")


def test_fifo_and_missing_file_are_rejected(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("pipe", "not a regular file"), ("gone", "No such file")]:
        with pytest.raises(UnreadableAudioError, match=cause):
            decode_audio(tmp_path / name, name)


@pytest.mark.parametrize(("size", "cause"), [(17 * 3600 * 8000, "16 hours"), (17 << 30, "16 GiB")])
def test_oversized_file_is_rejected_without_reading(size, cause):
    class SparseFile(io.BytesIO):
        bytes_read = 0

        def seek(self, offset, whence=0):
            return super().seek(size + offset) if whence == 2 else super().seek(offset, whence)

        def read(self, count):
            self.bytes_read += count
            self.seek(count, 1)
            return b"\xff" * count

    file = SparseFile()
    with pytest.raises(UnreadableAudioError, match=cause):
        decode_audio(file, "long.ulaw")
    assert file.bytes_read < 1 << 20


def test_duration_limit_applies_without_declared_duration(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DURATION_HOURS", 5 / 3600)
    flac = bytearray(encode_audio(np.tile(SPEECH, 2), format="FLAC"))
    flac[22:26] = bytes(4)  # the count of samples
    with pytest.raises(UnreadableAudioError, match="longer than the limit"):
        decode_bytes(flac)


def test_corrupt_declared_duration_does_not_trigger_limit():
    flac = bytearray(get_encoded_file("no-extension"))
    flac[22] = 0xFF
    audio = decode_bytes(flac)
    assert audio.duration_seconds == 4
    assert "is missing" in audio.quality.damage


def test_decoding_does_not_hold_whole_recording_as_floats():
    data = encode_audio(np.tile(SPEECH, (2, 150)), subtype="ULAW")
    tracemalloc.start()
    samples = decode_bytes(data).samples
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The result's pages are counted here before they are used.
    assert peak < 2.3 * samples.nbytes


def test_quality_reports_snr_and_clipping():
    bursts = np.hstack([make_tone(1, 440), make_silence(1)] * 2)
    noise = np.random.default_rng(0).normal(0, bursts[:, :8000].std() / 10, bursts.shape)
    assert decode_bytes(
        encode_audio((bursts + noise).astype(np.int16))
    ).quality.snr == pytest.approx(20, abs=2)
    assert decode_bytes(encode_audio(make_silence(1))).quality.snr == 0
    assert decode_bytes(encode_audio()).quality.clipping == 0
    assert (
        decode_bytes(encode_audio((SPEECH / 3000).clip(-1, 1), subtype="ALAW")).quality.clipping
        > 0.1
    )


@settings(max_examples=250)
@given(st.sampled_from(list(ENCODERS_BY_FILENAME)), st.data())
def test_corrupt_audio_is_decoded_or_rejected(name, draw):
    data = bytearray(get_encoded_file(name))
    offsets = st.integers(0, 100) | st.integers(0, len(data))
    for offset, replacement in draw.draw(
        st.lists(st.tuples(offsets, st.binary(max_size=40)), max_size=4)
    ):
        data[offset : offset + len(replacement)] = replacement
    with contextlib.suppress(UnreadableAudioError):
        audio = decode_bytes(data[: len(data) - draw.draw(offsets)], name)
        assert audio.samples.ndim == 2
        assert np.isfinite([audio.quality.snr, audio.quality.clipping]).all()


@pytest.mark.parametrize("format", ["WAV", "MP3"])
def test_max_duration_is_checked_before_decoding(format, monkeypatch):
    data = encode_audio(format=format)
    assert decode_audio(
        io.BytesIO(data), "clip", max_duration_seconds=5
    ).duration_seconds == pytest.approx(4, abs=0.2)
    monkeypatch.delattr("voxskim.audio.track.Resampler")
    with pytest.raises(UnreadableAudioError, match=r"longer than the limit of 0\.05 minutes"):
        decode_audio(io.BytesIO(data), "clip", max_duration_seconds=3)


@pytest.mark.parametrize("seconds", [*range(1, 9), 600])
def test_duration_equal_to_the_limit_is_accepted(seconds):
    data = encode_audio(np.ones((1, seconds * 8000), np.int16))
    assert decode_audio(io.BytesIO(data), "clip", seconds).duration_seconds == seconds
    with pytest.raises(UnreadableAudioError, match="longer than the limit"):
        decode_audio(io.BytesIO(data), "clip", seconds - 0.01)


@pytest.mark.parametrize(("format", "codec"), [("matroska", "pcm_s16le"), ("mp4", "aac")])
def test_delayed_track_keeps_its_offset(format, codec):
    audio = decode_bytes(mux_tracks(format, codec, [SPEECH, SPEECH], delay=3))
    first, second = (np.argmax(np.abs(channel) > 1000) / 8000 for channel in audio.samples)
    assert second - first == pytest.approx(3, abs=0.01)
    assert audio.quality.damage is None


def test_non_utf8_title_is_ignored():
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 8000, 1, format="WAV") as sound:
        sound.title = "Cafe"
        sound.write(SPEECH[0])
    tagged = file.getvalue().replace(b"Cafe", "Café".encode("cp1252"), 1)
    assert np.array_equal(decode_audio(io.BytesIO(tagged), "a.wav").samples, SPEECH)


@pytest.mark.parametrize(
    ("format", "codec", "options"),
    [
        ("mpegts", "aac", None),
        ("matroska", "pcm_s16le", {"live": "1"}),
        ("matroska", "flac", {"live": "1"}),
    ],
)
def test_gap_in_streamed_file_keeps_later_times(format, codec, options):
    data = mux_tracks(format, codec, [SPEECH], offsets=(0, 12), options=options)
    audio = decode_bytes(data)
    assert audio.duration_seconds == pytest.approx(16, abs=0.3)
    assert correlate_with_speech(audio.samples[:, 12 * 8000 :]) > 0.9
    assert "gaps of" in audio.quality.damage


@pytest.mark.parametrize("tag", [b"", b"ID3\4\0\0\0\0\0\x20" + bytes(32), b"TAG" + bytes(125)])
def test_concatenated_mp3_files_are_not_damaged(tag):
    mp3 = get_encoded_file("mp3-inside.wav")
    audio = decode_bytes(mp3 + tag + mp3)
    assert (audio.duration_seconds, audio.quality.damage) == (pytest.approx(8, abs=0.3), None)


@pytest.mark.parametrize("subtype", ["PCM_16", "ULAW", "GSM610"])
def test_wav_without_samples_is_silence(subtype):
    audio = decode_bytes(encode_audio(make_silence(0), subtype=subtype))
    assert (audio.samples.tolist(), audio.quality.damage) == ([[0]], None)


def test_raw_format_applies_only_without_header():
    stereo, raw_format = np.vstack([SPEECH, SPEECH // 2]), RawFormat.parse("s16le:8000:2")
    for data, expected in (stereo.T.tobytes(), stereo), (encode_audio(), SPEECH):
        audio = decode_audio(io.BytesIO(data), "a.raw", raw_format=raw_format)
        np.testing.assert_array_equal(audio.samples, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mp3", "'mp3' is none of s16le"),
        ("s16le:8", "rate 8 is outside"),
        ("gsm:8000:2", "count 2 is outside 1 to 1"),
        ("g722:8000", "always 16000 Hz"),
        ("s16le stereo", "not ENCODING:RATE:CHANNELS"),
    ],
)
def test_invalid_raw_format_names_value(text, message):
    with pytest.raises(UsageError, match=message):
        RawFormat.parse(text)


def test_join_legs_pads_shorter_leg_and_keeps_damage():
    whole, truncated = decode_bytes(encode_audio()), decode_bytes(encode_audio()[:16_044])
    joined = join_legs([whole, truncated])
    expected = np.vstack([SPEECH, np.hstack([SPEECH[:, :8000], make_silence(3)])])
    np.testing.assert_array_equal(joined.samples, expected)
    assert joined.quality.damage == truncated.quality.damage is not None


def test_mix_down_inverts_only_opposite_phase():
    speech, other = SPEECH // 2, make_speech("core-it", 4)
    np.testing.assert_array_equal(mix_down(np.vstack([speech, -speech])), speech[0])
    two_speakers = np.vstack([speech, other])
    np.testing.assert_array_equal(mix_down(two_speakers), np.rint(two_speakers.mean(axis=0)))


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def encode_constant_flac(seconds, rate, layout):
    file = io.BytesIO()
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", rate=rate, layout=layout, format="s16")
        stream.cctx.options = {"frame_size": "65535", "compression_level": "0"}
        samples = np.ones((1, 65535 * stream.cctx.channels), np.int16)
        for _ in range(seconds * rate // 65535):
            frame = av.AudioFrame.from_ndarray(samples, layout=layout)
            frame.sample_rate = rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return bytearray(file.getvalue())


def test_memory_does_not_depend_on_sample_rate():
    flac = encode_constant_flac(3, 768_000, "7.1")
    assert measure_peak_bytes(lambda: decode_bytes(flac)) < 40 << 20


def test_limit_counts_samples_before_resampling(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECODED_SAMPLES", 100_000)
    assert decode_bytes(encode_audio()).duration_seconds == 4
    with pytest.raises(UnreadableAudioError, match=r"limit of .* for 1 x 44100 Hz"):
        decode_bytes(get_encoded_file("24-bit.wav"))


@pytest.mark.parametrize("declared_count", [None, 0, 1000])
def test_decompression_bomb_is_rejected_in_bounded_memory(declared_count, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DURATION_HOURS", 1.5)
    flac = encode_constant_flac(2 * 3600, 1000, "mono")
    if declared_count is not None:
        flac[22:26] = declared_count.to_bytes(4)

    def assert_rejected():
        with pytest.raises(UnreadableAudioError, match=r"limit of 1\.5 hours"):
            decode_bytes(flac)

    assert measure_peak_bytes(assert_rejected) < 20 << 20
