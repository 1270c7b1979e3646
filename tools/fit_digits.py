"""Fits the English digit recognizer on the training speakers of `spoken-digits/`."""

import argparse
from pathlib import Path

from voxskim.engines.whisper.digits import load_digit_recognizer
from voxskim.fitting.digits.corpus import DigitCorpus
from voxskim.fitting.digits.fit import fit_digit_head
from voxskim.fitting.simulation.corpus import read_clean_recording
from voxskim.speech.arrays import pack_arrays

EXAMPLE_COUNT = 330

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech_directory", type=Path, help="contains spoken-digits/ and noise/")
    parser.add_argument("output_path", type=Path, help="engines/fitted/digits.npz")
    options = parser.parse_args()
    corpus = DigitCorpus(options.speech_directory / "spoken-digits")
    speakers = list(map(corpus.read_takes, corpus.list_speakers("training")))
    noise_paths = sorted(options.speech_directory.glob("noise/*"))
    noises = [read_clean_recording(path)[0] for path in noise_paths]
    head = fit_digit_head(load_digit_recognizer(), speakers, noises, EXAMPLE_COUNT)
    options.output_path.write_bytes(pack_arrays(head))
