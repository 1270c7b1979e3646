"""Every accuracy figure of docs/benchmarks.md. `make accuracy` runs it.

The speech directory holds test sets, on which no setting may be tuned, and background/ and noise/.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import soundfile
from tools import build_sample

from voxskim.audio import degradation
from voxskim.audio.decode import decode_audio
from voxskim.audio.discovery import find_recordings, find_speaker_recordings
from voxskim.evaluation.adaptation import adapt_engine
from voxskim.evaluation.dataset import Dataset, load_dataset
from voxskim.evaluation.evaluate import Evaluation, evaluate
from voxskim.evaluation.formatting import format_adaptation_text, format_evaluation_text
from voxskim.evaluation.trials import TrialScores, compute_trial_metrics
from voxskim.formats.exports import Cell, format_table
from voxskim.infra.process_pool import WorkerPool
from voxskim.local.batch import Batch
from voxskim.methods.registry import CLASSIFIERS, METHOD_NAMES, load_classifier_class
from voxskim.speech.arrays import Floats
from voxskim.speech.stages.decide import compute_label_threshold
from voxskim.speech.stages.score import score_against_speakers
from voxskim.speech.voice import SAMPLE_RATE

LARGE_SPEAKER_COUNT = 200
EMOTIONS = {"W": "angry", "F": "happy", "T": "sad"}
SPANISH_PROMPTS = "asterisk-core-sounds-es-wav", "es_MX_f_Allison"


@dataclass(frozen=True)
class StudyContext:
    speech_directory: Path
    temporary_directory: Path
    jobs: int | None

    def load_case(self, *set_names: str) -> Dataset:
        """Return the case with only these sets of probes."""
        dataset = load_dataset(self.speech_directory / "case")
        return replace(dataset, probes={name: dataset.probes[name] for name in set_names})

    def report_evaluation(self, title: str, dataset: Dataset, **options: Any) -> Evaluation:
        result = evaluate(dataset, jobs=self.jobs, **options)
        print(
            f"\n## {title}, {len(result.speakers)} speakers\n\n{format_evaluation_text(result)}",
            end="",
        )
        for failure in result.failures:
            print(f"failed: {failure.path}: {failure.reason}")
        return result

    def write_audio(self, name: str, samples: Floats, codec: str = "GSM610") -> Path:
        path = self.temporary_directory / f"{name}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.clip(samples, -1, 0.999), SAMPLE_RATE, codec)
        return path

    def degrade_dataset(self, dataset: Dataset, channel: Callable[[Floats], Floats]) -> Dataset:
        """Pass the calls and probes, but not the speakers, through `channel` and then GSM."""

        def degrade_file(path: Path) -> Path:
            degraded = channel(read_mono_samples(path))
            return self.write_audio(
                f"{path.parent.name}/{path.stem}",
                0.05 * degraded / degradation.compute_active_rms(degraded),
            )

        return Dataset(
            dataset.speakers,
            {degrade_file(path): turns for path, turns in dataset.calls.items()},
            {
                name: {degrade_file(path): person for path, person in key.items()}
                for name, key in dataset.probes.items()
            },
        )


def read_mono_samples(path: Path) -> Floats:
    samples: Floats = decode_audio(path, path.name).samples.mean(axis=0, dtype=np.float32) / 32768
    return samples


def print_naming_table(result: Evaluation) -> None:
    """Print the naming decisions that the probes would get as voices in a call."""
    rows: list[list[Cell]] = []
    for name, trials in result.trials.items():
        threshold = result.label_threshold
        named_mask = trials.llrs.max(axis=1) >= threshold
        enrolled_mask = trials.target_mask.any(axis=1)
        cells = [f"{(named_mask[enrolled_mask] & trials.top1_mask).sum()} of {enrolled_mask.sum()}"]
        cells += [
            f"{named_mask[~enrolled_mask].sum()} of {(~enrolled_mask).sum()}"
            if not enrolled_mask.all()
            else ""
        ]
        false_accept_percent = 100 * float(np.mean(trials.llrs[~trials.target_mask] >= threshold))
        rows.append(
            [
                name,
                *cells,
                f"{false_accept_percent:.2f}",
                float(np.median(trials.llrs[trials.target_mask])),
            ]
        )
    header = ["Set", "Named rightly", "Strangers named", "Wrong trials that reach a name %"]
    print(format_table([*header, "Median LLR, same"], rows), end="")


def measure_neural_engine(context: StudyContext) -> None:
    print_naming_table(
        context.report_evaluation(
            "The case, neural", load_dataset(context.speech_directory / "case")
        )
    )


def measure_classic_engine(context: StudyContext) -> None:
    dataset = load_dataset(context.speech_directory / "case")
    print_naming_table(context.report_evaluation("The case, classic", dataset, engine="classic"))


def measure_domains(context: StudyContext) -> None:
    for directory in sorted((context.speech_directory / "domains").iterdir()):
        print_naming_table(context.report_evaluation(directory.name, load_dataset(directory)))


def measure_methods(context: StudyContext) -> None:
    """Measure every method's names on the calls. The passphrase methods do not apply."""
    for method in METHOD_NAMES:
        if method not in CLASSIFIERS or not load_classifier_class(method).is_text_dependent:
            context.report_evaluation(
                f"The case, {method}", context.load_case(), engine="classic", method=method
            )


def measure_without_speakers(context: StudyContext) -> None:
    context.report_evaluation("The case", replace(context.load_case(), speakers=None))


def measure_large_speaker_set(context: StudyContext) -> None:
    """Pad with single-session readers of the case's corpus."""
    dataset, background = (
        context.load_case("phone", "short"),
        find_speaker_recordings(context.speech_directory / "background"),
    )
    readers = [name for name, paths in background.items() if name[:2] == "ls" and len(paths) == 1]
    padding = readers[: LARGE_SPEAKER_COUNT - len(dataset.list_files_by_speaker())]
    noises = find_recordings(context.speech_directory / "noise")
    rng, sounds = np.random.default_rng(0), [read_mono_samples(path) for path in noises]
    for name in padding:
        clean = read_mono_samples(background.pop(name)[0])
        degraded = degradation.simulate_telephone_line(clean, rng, sounds, rng.uniform(15, 30))
        context.write_audio(f"speakers/{name}", degraded, "PCM_16")
    for name in dataset.list_files_by_speaker():
        (context.temporary_directory / "speakers" / name).symlink_to(
            context.speech_directory / "case/speakers" / name
        )
    padded = replace(dataset, speakers=context.temporary_directory / "speakers")
    print_naming_table(context.report_evaluation("The case", padded))


def measure_reverberation(context: StudyContext) -> None:
    rng = np.random.default_rng(0)

    def simulate_far_microphone(samples: Floats) -> Floats:
        reverberant = degradation.add_reverberation(
            samples, rng, rng.uniform(0.3, 0.7), rng.uniform(-3, 5)
        )
        return degradation.add_noise(
            reverberant, degradation.sample_noise(len(reverberant), rng, []), 20
        )

    print_naming_table(
        context.report_evaluation(
            "The case, in a room",
            context.degrade_dataset(context.load_case("phone"), simulate_far_microphone),
        )
    )


def measure_meetings(context: StudyContext) -> None:
    directory = context.speech_directory / "meetings"
    dataset = load_dataset(calls=[directory], reference=directory / "reference.rttm")
    context.report_evaluation("Meetings", dataset)
    context.report_evaluation(
        "Meetings through GSM", context.degrade_dataset(dataset, lambda samples: samples)
    )


def measure_hard_audio(context: StudyContext) -> None:
    speakers = context.speech_directory / "case/speakers"
    dataset = load_dataset(context.speech_directory / "hard-audio", speakers=speakers)
    context.report_evaluation("Hard audio", dataset)


def measure_real_calls(context: StudyContext) -> None:
    directory = context.speech_directory / "real-calls"
    for name in ("calls", "stereo"):
        dataset = load_dataset(calls=[directory / name], reference=directory / "reference.rttm")
        context.report_evaluation(f"Real calls, {name}/", dataset)


def measure_emotional_german(context: StudyContext) -> None:
    probes: dict[str, dict[Path, str]] = {emotion: {} for emotion in EMOTIONS.values()}
    for name, paths in find_speaker_recordings(context.speech_directory / "german").items():
        neutral = np.concatenate([read_mono_samples(path) for path in paths if path.name[5] == "N"])
        context.write_audio(f"speakers/{name}", neutral, "PCM_16")
        for path in paths:
            if path.name[5] in EMOTIONS:
                probes[EMOTIONS[path.name[5]]][path] = name
    print_naming_table(
        context.report_evaluation(
            "German", Dataset(context.temporary_directory / "speakers", probes=probes)
        )
    )


def measure_bilingual_speaker(context: StudyContext) -> None:
    """Enroll Asterisk's five voices, and test the English one in English and in Spanish."""
    voices, rng = {**build_sample.PROMPTS, "spanish": SPANISH_PROMPTS}, np.random.default_rng(0)
    sounds = build_sample.download_prompts(
        context.temporary_directory, [package for package, _ in voices.values()]
    )
    sentences = {
        name: build_sample.load_sentences(sounds / part, rng) for name, (_, part) in voices.items()
    }
    for name in build_sample.PROMPTS:
        context.write_audio(
            f"speakers/{name}", np.concatenate([sentences[name].pop() for _ in range(7)])
        )
    probes = {
        language: {
            context.write_audio(f"{name}/{index}", samples): "core-en"
            for index, samples in enumerate(sentences[name])
        }
        for language, name in [("English", "core-en"), ("Spanish", "spanish")]
    }
    dataset = Dataset(context.temporary_directory / "speakers", probes=probes)
    print_naming_table(context.report_evaluation("Prompts", dataset, resamples=0))


def measure_reduced_precision(context: StudyContext) -> None:
    dataset, models, voices = context.load_case("phone", "short"), {}, {}
    key = {path: person for probes in dataset.probes.values() for path, person in probes.items()}
    for name, setting in {"reduced": "", "float32": "float32"}.items():
        with (
            mock.patch.dict(os.environ, VOXSKIM_PRECISION=setting),
            WorkerPool(context.jobs) as pool,
        ):
            batch = Batch(pool, "neural", None, None, None)
            batch.enroll_speakers(context.speech_directory / "case/speakers")
            analyses = batch.score_files("scoring", list(key), single_speaker=True)
        models[name], voices[name] = batch.models, [analyses[path].voices for path in key]

    def score_trials(enrolled: str, tested: str) -> TrialScores:
        speakers = models[enrolled]
        rows = [
            score_against_speakers(probe_voices, list(speakers.values()), batch.engine)
            for probe_voices in voices[tested]
        ]
        return TrialScores.from_rows(
            [row[0] if row else None for row in rows], [*key.values()], [*speakers]
        )

    float32_llrs, threshold = (
        score_trials("float32", "float32").llrs,
        compute_label_threshold(len(batch.models), batch.engine),
    )
    table: list[list[Cell]] = []
    for pair in [(enrolled, tested) for enrolled in models for tested in voices]:
        mixed = score_trials(*pair)
        metrics = compute_trial_metrics({"": mixed}, 0)[1]
        deviations = np.percentile(np.abs(mixed.llrs - float32_llrs), [50, 99, 100])
        crossing_count = int(((mixed.llrs >= threshold) != (float32_llrs >= threshold)).sum())
        texts = [metrics[metric].format_value(metric) for metric in ("eer", "cllr")]
        table.append(
            [*pair, *(f"{deviation:.2f}" for deviation in deviations), crossing_count, *texts]
        )
    print(f"\n## How far {float32_llrs.size} LLRs move from float32\n")
    header = ["Enrolled", "Probes", "Median", "99%", "Most", "Cross the threshold", "EER %", "Cllr"]
    print(format_table(header, table), end="")
    with mock.patch.dict(os.environ, VOXSKIM_PRECISION="float32"):
        context.report_evaluation("The case's calls in float32", context.load_case())


def measure_adaptation(context: StudyContext) -> None:
    """Treat the case as a lab's recordings. The adapted parameters are discarded."""
    result = adapt_engine(context.load_case(), jobs=context.jobs)
    print(
        f"\n## Adapting to the case\n\n{format_adaptation_text(result, Path(os.devnull))}", end=""
    )


STUDIES = {  # by command-line name
    "neural": measure_neural_engine,
    "classic": measure_classic_engine,
    "domains": measure_domains,
    "methods": measure_methods,
    "nobody": measure_without_speakers,
    "crowd": measure_large_speaker_set,
    "room": measure_reverberation,
    "meetings": measure_meetings,
    "hard": measure_hard_audio,
    "real": measure_real_calls,
    "german": measure_emotional_german,
    "bilingual": measure_bilingual_speaker,
    "precision": measure_reduced_precision,
    "adapted": measure_adaptation,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    speech_directory = options.speech.resolve()
    for name in options.only:
        with tempfile.TemporaryDirectory() as temporary_directory:
            STUDIES[name](StudyContext(speech_directory, Path(temporary_directory), options.jobs))
