"""Measurements that the papers lack: the phonetic classes and the pass-phrase methods."""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from sklearn.metrics import recall_score
from tools.papers.context import (
    Clip,
    ExperimentContext,
    ResultTable,
    compute_metrics,
    load_calibrated_method,
    read_samples,
)
from tools.synthesize_phrases import synthesize_phrases

from voxskim.audio.degradation import simulate_telephone_line
from voxskim.audio.discovery import find_speaker_recordings
from voxskim.evaluation.trials import TrialScores
from voxskim.methods.features import mfcc
from voxskim.methods.features.phones import (
    BROAD_PHONE_CLASSES,
    NARROW_PHONE_CLASSES,
    NARROW_TO_BROAD_CLASS,
    predict_narrow_classes,
)
from voxskim.speech.arrays import Ints, select_by_prefix
from voxskim.speech.dsp.spectrum import FRAME_RATE

# By the first letter of a SAMPA label. Closures, bursts and aspiration are parts of their stop.
_SAMPA_BY_CLASS = {
    "stops": "ptkbdg?_!",
    "fricatives": "fvszSZCxXhHBDGVJ",
    "nasals": "mnN",
    "vowels": "aAeEiIoOuUyY@26894lLjrR",
    "silences": ".(",
}
_CLASS_INDEX_BY_LETTER = {
    letter: NARROW_PHONE_CLASSES.index(name)
    for name, letters in _SAMPA_BY_CLASS.items()
    for letter in letters
}
_PHRASE_METHODS = ("dtw", "hmm")


def measure_phone_class_recall(context: ExperimentContext) -> ResultTable:
    """Frames given the class of Emo-DB's phone labels, in percent. The classifier saw no German."""
    phones_by_utterance = defaultdict(list)
    with (context.directory / "german/phones.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if row["phone"][:1] in _CLASS_INDEX_BY_LETTER:  # the rest only qualify a phone
                phones_by_utterance[row["utterance"]].append(
                    (float(row["start"]), _CLASS_INDEX_BY_LETTER[row["phone"][0]])
                )
    classifier = load_calibrated_method("phonetic-narrow").classifier
    silence_index = NARROW_PHONE_CLASSES.index("silences")
    expected, predicted = [], []
    for path in sorted((context.directory / "german").glob("*/*.opus")):
        if path.stem in phones_by_utterance:
            samples, speech_mask = classifier.preprocess_samples(read_samples(path))
            starts, classes = np.array(
                [(0, silence_index), *sorted(phones_by_utterance[path.stem])]
            ).T
            labels = classes[
                starts.searchsorted((np.arange(len(speech_mask)) + 0.5) / FRAME_RATE) - 1
            ]
            expected.append(mfcc.resample_to_etsi_frames(labels, samples).astype(int))
            predicted.append(np.full(len(expected[-1]), silence_index))
            predicted[-1][mfcc.resample_to_etsi_frames(speech_mask, samples)] = (
                predict_narrow_classes(
                    mfcc.extract_etsi_mfcc(samples, speech_mask, {}),
                    select_by_prefix("phones", classifier.shared_parameters),
                )
            )
    yield "classes", "class", "share of frames", "right"
    narrow = np.concatenate(expected), np.concatenate(predicted)
    yield from _tabulate_recalls("narrow", NARROW_PHONE_CLASSES, *narrow)
    yield from _tabulate_recalls(
        "broad", BROAD_PHONE_CLASSES, *(NARROW_TO_BROAD_CLASS[classes] for classes in narrow)
    )


def measure_passphrase_methods(context: ExperimentContext) -> ResultTable:
    """Pass phrases on simulated lines. Impostors say the right words."""
    rng = np.random.default_rng(1)

    def simulate_clips(person: str, paths: Iterable[Path]) -> list[Clip]:
        return [
            Clip(person, simulate_telephone_line(read_samples(path), rng, [], snr_db=20))
            for path in paths
        ]

    synthetic, acted = [], []
    with tempfile.TemporaryDirectory() as temporary_directory:
        synthesize_phrases(
            Path(temporary_directory), seed=1
        )  # the calibration used the voices of seed 0
        for phrase in sorted(Path(temporary_directory).iterdir()):
            clips_by_speaker = [
                simulate_clips(person, paths)
                for person, paths in find_speaker_recordings(phrase).items()
            ]
            probes = [clip for clips in clips_by_speaker for clip in clips[3:]]
            enrollment = [clip for clips in clips_by_speaker for clip in clips[:3]]
            synthetic.append((probes, enrollment))
    actors = find_speaker_recordings(context.directory / "german")
    for sentence in sorted({path.stem[2:5] for paths in actors.values() for path in paths}):
        neutral, emotional = [], []
        for person, paths in actors.items():
            sentence_paths = [path for path in paths if path.stem[2:5] == sentence]
            neutral += simulate_clips(
                person, (path for path in sentence_paths if path.stem[5] == "N")
            )
            emotional += simulate_clips(
                person, (path for path in sentence_paths if path.stem[5] != "N")
            )
        acted.append((emotional, neutral))

    yield "voices", "method", "EER %", "Cllr", "impostors above LLR 3 %"
    for voices, phrase_sets in (
        ("synthesized", synthetic),
        ("real, enrolled calm, tested acting", acted),
    ):
        for spec in _PHRASE_METHODS:
            trials = _pool_trials(
                [context.score_probes(spec, *phrase_set) for phrase_set in phrase_sets]
            )
            high_impostor_percent = 100 * float((trials.llrs[~trials.target_mask] > 3).mean())
            yield voices, spec, *compute_metrics(trials, "eer", "cllr"), high_impostor_percent


def _tabulate_recalls(
    granularity: str, names: tuple[str, ...], expected: Ints, predicted: Ints
) -> ResultTable:
    for index, recall in enumerate(recall_score(expected, predicted, average=None)):
        yield granularity, names[index], 100 * (expected == index).mean(), 100 * recall
    yield granularity, "all", 100.0, 100 * (expected == predicted).mean()


def _pool_trials(phrase_sets: list[TrialScores]) -> TrialScores:
    """Return the trials of all sets as one column."""
    target_mask = np.concatenate([trials.target_mask.ravel() for trials in phrase_sets])
    llrs = np.concatenate([trials.llrs.ravel() for trials in phrase_sets])
    return TrialScores(
        llrs[:, None], np.where(target_mask, "speaker", "other").tolist(), ["speaker"]
    )
