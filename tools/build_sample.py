"""Rebuild the sample from Asterisk's voice prompts.

With no argument it takes the prompts from Debian with `apt-get download`, which needs no root.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from voxskim.sample import SAMPLE

SAMPLE_RATE = 8000
# Speaker: Debian's package, and the directory in it.
PROMPTS = {
    "core-en": ("asterisk-core-sounds-en-wav", "en_US_f_Allison"),
    "core-fr": ("asterisk-core-sounds-fr-wav", "fr_CA_f_June"),
    "core-it": ("asterisk-core-sounds-it-wav", "it_IT_m_Carlo"),
    "core-ru": ("asterisk-core-sounds-ru-wav", "ru_RU_f_IvrvoiceRU"),
    "menardi-it": ("asterisk-prompt-it-menardi-wav", "it_IT_f_Menardi"),
}
ENROLLED = ["core-en", "core-fr", "core-it"]
NUMBERS = {speaker: f"+1202555010{index}" for index, speaker in enumerate(PROMPTS, 1)}
# File, start, speakers in order of their first turn, whether it is stereo, whether it rings.
CALLS = [
    ("call1.wav", "2026-03-02T09:15:00+00:00", ["core-en", "core-fr"], False, True),
    ("call2.mp3", "2026-03-03T18:40:00+00:00", ["core-it", "core-ru"], True, False),
    ("call3.gsm", "2026-03-05T11:05:00+00:00", ["core-ru", "core-en"], False, True),
    ("call4.mp3", "2026-03-09T21:30:00+00:00", ["core-fr", "menardi-it"], False, False),
    ("call5.gsm", "2026-03-12T07:50:00+00:00", ["core-en", "core-it", "core-fr"], False, False),
]
ENCODINGS = {
    ".wav": {"format": "WAV", "subtype": "ULAW"},
    ".gsm": {"format": "RAW", "subtype": "GSM610"},
    ".mp3": {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.5},
}
TURNS_PER_SPEAKER = 3
SPEECH_LEVEL, NOISE_LEVEL, CROSSTALK = 0.08, 0.002, 0.03


def download_prompts(directory: Path, packages: list[str]) -> Path:
    subprocess.run(["apt-get", "download", *packages], cwd=directory, check=True)
    for package in directory.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, directory], check=True)
    return directory / "usr/share/asterisk/sounds"


def load_sentences(directory: Path, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the spoken prompts of 3 to 6 s, trimmed, at one level and in random order."""
    sentences = []
    for path in sorted(directory.glob("*.wav")):
        if not path.name.startswith(("vm-", "conf", "agent-", "dir-", "queue-", "pbx-", "priv")):
            continue
        samples, _ = soundfile.read(path)
        active_indices = np.flatnonzero(np.abs(samples) > 0.03 * np.abs(samples).max())
        samples = samples[active_indices[0] : active_indices[-1]]
        if 3 * SAMPLE_RATE <= len(samples) <= 6 * SAMPLE_RATE:
            sentences.append(samples * SPEECH_LEVEL / samples.std())
    return [sentences[index] for index in rng.permutation(len(sentences))]


def generate_ringback_tone() -> np.ndarray:
    """Return one North American ring and its pause."""
    time = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    return 0.05 * (np.sin(2 * np.pi * 440 * time) + np.sin(2 * np.pi * 480 * time)) * (time < 2)


def build_sample(sounds: Path, sample: Path) -> None:
    rng = np.random.default_rng(0)
    unused = {speaker: load_sentences(sounds / name, rng) for speaker, (_, name) in PROMPTS.items()}

    def write_recording(
        path: str, order: list[str], stereo: bool = False, rings: bool = False
    ) -> list[str]:
        """Write one turn for each entry of `order`, and return the turns as RTTM."""
        parts = [np.outer(generate_ringback_tone(), np.ones(1 + stereo))] if rings else []
        lines = []
        for speaker in order:
            gains = [1.0, CROSSTALK][:: 1 if speaker == order[0] else -1] if stereo else [1.0]
            parts.append(np.zeros((int(rng.uniform(0.3, 0.7) * SAMPLE_RATE), len(gains))))
            start = sum(map(len, parts)) / SAMPLE_RATE
            parts.append(np.outer(unused[speaker].pop(), gains))
            times = f"{start:.3f} {len(parts[-1]) / SAMPLE_RATE:.3f}"
            lines.append(f"SPEAKER {Path(path).stem} 1 {times} <NA> <NA> {speaker} <NA> <NA>")
        samples = np.pad(np.vstack(parts), ((0, SAMPLE_RATE // 4), (0, 0)))
        samples += rng.normal(0, NOISE_LEVEL, samples.shape)
        file = sample / path
        file.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(file, samples.clip(-1, 1), SAMPLE_RATE, **ENCODINGS[file.suffix])
        return lines

    reference, manifest = [], ["file,started_at,caller,callee"]
    for name, started_at, speakers, stereo, rings in CALLS:
        reference += write_recording(f"calls/{name}", speakers * TURNS_PER_SPEAKER, stereo, rings)
        manifest.append(f"{name},{started_at},{NUMBERS[speakers[0]]},{NUMBERS[speakers[1]]}")
    for speaker in ENROLLED:
        write_recording(f"speakers/{speaker}/first.mp3", [speaker] * 3)
        write_recording(f"speakers/{speaker}/second.gsm", [speaker] * 3)
    probes = ["probe,speaker"]
    for speaker in PROMPTS:
        write_recording(f"probes/{speaker}.wav", [speaker] * 2)
        probes.append(f"{speaker},{speaker}")
    tables = {"reference.rttm": reference, "calls.csv": manifest, "probes.csv": probes}
    for name, lines in tables.items():
        (sample / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sounds", nargs="?", type=Path, help="such as /usr/share/asterisk/sounds")
    sounds = parser.parse_args().sounds
    with tempfile.TemporaryDirectory() as temporary_directory:
        packages = [package for package, _ in PROMPTS.values()]
        build_sample(sounds or download_prompts(Path(temporary_directory), packages), SAMPLE)
