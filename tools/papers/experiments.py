"""One function for each finding of the papers."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from tools.build_sample import download_prompts, load_sentences
from tools.papers.context import (
    Clip,
    ExperimentContext,
    ResultTable,
    compute_metrics,
    load_calibrated_method,
)

from voxskim.audio.degradation import simulate_telephone_line
from voxskim.methods.classifier import stack_models
from voxskim.methods.multi_method import (
    MEMBER_CLASSIFIERS,
    RUNNER_UP_COUNTS,
    compute_weighted_decisions,
)
from voxskim.speech.arrays import Floats, select_by_prefix
from voxskim.speech.scoring.thresholds import (
    ErrorRates,
    compute_error_rates,
    compute_speaker_threshold,
)
from voxskim.speech.voice import SAMPLE_RATE

# One person recorded both sets of prompts.
_BILINGUAL_PROMPTS = {"en": "en_US_f_Allison", "es": "es_MX_f_Allison"}


def compare_component_counts(context: ExperimentContext) -> ResultTable:
    """EER % against the number of Gaussians (Marchetto et al., figure 2)."""
    yield "components", "with CMS", "without"
    for count in (4, 8, 16, 32):
        specs = f"gmm:components={count}", f"gmm:components={count},no-cms"
        yield count, *(compute_metrics(context.compute_trials(spec), "eer")[0] for spec in specs)


def compare_noise_types(context: ExperimentContext) -> ResultTable:
    """EER % of four Gaussians in noise at 10 dB (Marchetto et al., figure 3)."""
    yield "probes", "with CMS", "without"
    for condition in ("phone", "white", "babble"):
        specs = "gmm:components=4", "gmm:components=4,no-cms"
        yield (
            condition,
            *(compute_metrics(context.compute_trials(spec, condition), "eer")[0] for spec in specs),
        )


def compare_phonetic_ensembles(context: ExperimentContext) -> ResultTable:
    """The phonetic ensembles against single mixtures (Marchetto et al., figure 4 and table 1)."""
    yield "method", "EER %", "ranked first %"
    ensembles = [
        f"phonetic-{classes}:weights={weights}"
        for classes in ("narrow", "broad")
        for weights in ("estimated", "equal")
    ]
    for spec in ("gmm:components=4", "gmm:components=32", *ensembles):
        yield spec, *compute_metrics(context.compute_trials(spec), "eer", "top1")


def compare_codebook_sizes(context: ExperimentContext) -> ResultTable:
    """Percent identified among 30, by seconds to enroll and test (Nagaraja and Jayanna)."""
    probes_by_speaker = [
        [probe for probe in context.load_probes("phone") if probe.person == clip.person]
        for clip in context.enrollment_clips
    ]
    # No probe lasts 15 s, so at both lengths a test is made of equal parts of three probes.
    tests = [
        np.roll(clips, start)[:3]
        for clips in probes_by_speaker
        for start in range(0, len(clips), 2)
    ]
    clips_by_seconds = {
        seconds: (
            [_concatenate_clips([clip.truncate(seconds / 3) for clip in test]) for test in tests],
            [clip.truncate(seconds) for clip in context.enrollment_clips],
        )
        for seconds in (10, 15)
    }
    yield "codewords", "10 s", "15 s"
    for size in (16, 32, 64, 128):
        scored = [
            context.score_probes(f"vq:codewords={size}", *probes_and_enrollment)
            for probes_and_enrollment in clips_by_seconds.values()
        ]
        yield size, *(compute_metrics(trials, "top1")[0] for trials in scored)


def measure_language_mismatch(context: ExperimentContext) -> ResultTable:
    """ONE bilingual voice among the 30 speakers, 15 s a side, by vq (Nagaraja and Jayanna)."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        prompts_directory = download_prompts(
            Path(temporary_directory),
            [f"asterisk-core-sounds-{code}-wav" for code in _BILINGUAL_PROMPTS],
        )
        samples_by_language = {
            code: np.concatenate(load_sentences(prompts_directory / name, rng))
            for code, name in _BILINGUAL_PROMPTS.items()
        }
    clips = {}
    for code, samples in samples_by_language.items():
        chunks = np.array_split(samples, len(samples) // (16 * SAMPLE_RATE))[:12]
        clips[code] = [
            Clip("bilingual", simulate_telephone_line(chunk, rng, [], snr_db=20)).truncate(15)
            for chunk in chunks
        ]
    method = load_calibrated_method("vq")
    other_models = list(
        context.enroll_speakers(
            method, [clip.truncate(15) for clip in context.enrollment_clips]
        ).values()
    )
    yield "enrolled", "tested", "trials", "ranked first %", "mean LLR"
    for enrolled in clips:
        models = [
            context.enroll_speakers(method, [clip])["bilingual"] for clip in clips[enrolled][:4]
        ]
        for tested in clips:
            llrs = method.score_voices(
                context.extract_voices(method, clips[tested][4:]), [*models, *other_models]
            )
            target_llrs, best_other = llrs[:, :4], llrs[:, 4:].max(axis=1, keepdims=True)
            top1_percent = 100 * (target_llrs > best_other).mean()
            yield enrolled, tested, target_llrs.size, top1_percent, float(target_llrs.mean())


def compare_multi_method_members(context: ExperimentContext) -> ResultTable:
    """The four classifiers against their fusion; FAR and FRR are of the accept-or-reject rules."""
    method = load_calibrated_method("multi-method")
    speakers = context.enroll_speakers(method, context.enrollment_clips).values()
    models = select_by_prefix(
        "model",
        stack_models([select_by_prefix(method.spec, speaker.parameters) for speaker in speakers]),
    )
    voices = context.extract_voices(method, context.load_probes("phone"))
    probe_frames = [
        select_by_prefix(method.spec, voice.features)["frames"].astype(np.float32)
        for voice in voices
    ]
    scores = np.array([method.compute_raw_scores(frames, models) for frames in probe_frames])
    target_mask = context.compute_trials("multi-method").target_mask

    def compute_decision_rates(accepted: Floats) -> tuple[float, ...]:
        return _get_rate_cells(compute_error_rates(accepted[target_mask], accepted[~target_mask]))

    yield "method", "EER %", "ranked first %", "FAR %", "FRR %", "TSR %"
    # As in the paper, the rules use the other enrolled speakers as the cohort.
    claims = [
        (row[[index]], np.delete(row, index, axis=0)) for row in scores for index in range(len(row))
    ]
    is_first = scores == scores.max(axis=1, keepdims=True)
    for index, name in enumerate(MEMBER_CLASSIFIERS):
        yield (
            name,
            *compute_metrics(context.compute_trials(name), "eer", "top1"),
            *compute_decision_rates(is_first[..., index]),
        )
    for rule, count in RUNNER_UP_COUNTS.items():
        spec = "multi-method" if rule == "mean" else f"multi-method:rivals={rule}"
        accepted = np.reshape(
            [compute_weighted_decisions(*claim, count)[1] for claim in claims], target_mask.shape
        )
        yield (
            spec,
            *compute_metrics(context.compute_trials(spec), "eer", "top1"),
            *compute_decision_rates(accepted),
        )
    yield (
        "fusion of the four",
        *compute_metrics(context.compute_fused_trials(*MEMBER_CLASSIFIERS), "eer", "top1"),
        None,
        None,
        None,
    )


def measure_speaker_thresholds(context: ExperimentContext) -> ResultTable:
    """3 s probes; half set each speaker's threshold, half test it, and back (Maciel et al.)."""
    yield "components", "FAR %", "FRR %", "TSR %", "TSR % at LLR 0"
    for count in (16, 32, 64):
        trials = context.compute_trials(f"gmm:components={count},features=asterisk", "short")
        llrs, target_mask = trials.llrs, trials.target_mask
        odd_probe_mask = np.array(
            [
                trials.probe_speakers[:index].count(person) % 2 == 1
                for index, person in enumerate(trials.probe_speakers)
            ]
        )
        margins = np.empty_like(llrs)
        for tuning_mask in (odd_probe_mask, ~odd_probe_mask):
            columns = zip(llrs[tuning_mask].T, target_mask[tuning_mask].T, strict=True)
            thresholds = [
                compute_speaker_threshold(column[is_target], column[~is_target])
                for column, is_target in columns
            ]
            margins[~tuning_mask] = llrs[~tuning_mask] - thresholds
        zero_threshold_rates = compute_error_rates(llrs[target_mask], llrs[~target_mask])
        yield (
            count,
            *_get_rate_cells(compute_error_rates(margins[target_mask], margins[~target_mask])),
            zero_threshold_rates.total_success,
        )


def compare_preprocessing_options(context: ExperimentContext) -> ResultTable:
    """The steps, detectors and background models that Tashev et al. describe without figures."""
    yield "method", "EER %", "Cllr", "least Cllr"
    steps = ("band-limit", "clip", "normalize", "vad=energy", "vad=extrema")
    all_steps = "band-limit,clip,normalize,vad=extrema"
    specs = [
        "gmm:components=16",
        *(f"gmm:components=16,{step}" for step in (*steps, all_steps)),
        "gmm:components=16,no-cms",
        f"gmm:components=16,no-cms,{all_steps}",
        "gmm-ubm",
        f"gmm-ubm:{all_steps}",
        "gmm-ubm:norm=ubm",
        "gmm-ubm:ubm=merged",
    ]
    for spec in specs:
        yield spec, *compute_metrics(context.compute_trials(spec), "eer", "cllr", "cllr_min")


def _concatenate_clips(clips: list[Clip]) -> Clip:
    return replace(clips[0], samples=np.concatenate([clip.samples for clip in clips]))


def _get_rate_cells(rates: ErrorRates) -> tuple[float, float, float]:
    return rates.false_acceptance, rates.false_rejection, rates.total_success
