"""Synthesize pass phrases with eSpeak NG, as PHRASE/VOICE/TAKE.wav, for the methods dtw and hmm.

Usage: python tools/synthesize_phrases.py OUTPUT_DIRECTORY [--seed N]
"""

import argparse
import io
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

PHRASES = (
    "my voice opens this account",
    "seven three nine four two",
    "Maria Helena Campos",
    "yellow boats leave the harbour early",
)
VARIANTS = (*(f"m{n}" for n in range(1, 8)), *(f"f{n}" for n in range(1, 6)))
ACCENTS = ("en-us", "en-gb", "en-gb-x-rp", "en-us-nyc")
TAKE_COUNT = 8
SAMPLE_RATE = 8000


def synthesize_phrases(output_directory: Path, seed: int) -> None:
    """Each voice has an accent, a pitch and a formant scale. Each take adds random variation."""
    rng = np.random.default_rng(seed)
    for phrase_index, phrase in enumerate(PHRASES):
        for variant in VARIANTS:
            voice_name = f"{rng.choice(ACCENTS)}+{variant}"
            pitch, formant_scale = rng.uniform(30, 70), rng.uniform(0.92, 1.08)
            voice_directory = output_directory / f"phrase{phrase_index}" / variant
            voice_directory.mkdir(parents=True, exist_ok=True)
            for take in range(TAKE_COUNT):
                prosody_options = [
                    f"-p{rng.normal(pitch, 7):.0f}",
                    f"-s{rng.uniform(135, 185):.0f}",
                ]
                text = phrase + rng.choice([".", "?", "!", ","])
                command = ["espeak-ng", "--stdout", "-v", voice_name, *prosody_options, text]
                wav_bytes = subprocess.run(command, capture_output=True, check=True).stdout
                samples, source_rate = soundfile.read(io.BytesIO(wav_bytes))
                samples = soxr.resample(
                    samples, source_rate * rng.normal(formant_scale, 0.015), SAMPLE_RATE
                )
                soundfile.write(
                    voice_directory / f"{take}.wav",
                    np.pad(samples / 2, SAMPLE_RATE // 5),
                    SAMPLE_RATE,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    synthesize_phrases(**vars(parser.parse_args()))
