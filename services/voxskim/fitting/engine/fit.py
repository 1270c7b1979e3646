"""Fitting a whole engine. Each step uses the results of the previous steps."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from voxskim.comparison.reference_trials import REFERENCE_TRIALS_KEY
from voxskim.engines.neural import NEURAL_ENGINE
from voxskim.engines.registry import FITTED_FORMAT_VERSION, get_engine_spec, load_bundled_parameters
from voxskim.engines.spec import COMPONENTS_SECTION, EngineSpec
from voxskim.errors import UsageError
from voxskim.fitting.engine.adaptation import adapt_backend
from voxskim.fitting.engine.backend import (
    FOLD_COUNT,
    ClipPlan,
    LabeledVoiceprint,
    collect_labeled_voiceprints,
    fit_merge_backend,
)
from voxskim.fitting.engine.case_calibration import build_calibrated_folds, fit_adaptive_backend
from voxskim.fitting.engine.components import (
    TUNING_SPEAKERS_KEY,
    fit_component_parameters,
    load_tuning_speakers,
)
from voxskim.fitting.engine.detector import fit_detector
from voxskim.fitting.engine.diarizer import (
    COARSE_SHRINKAGE,
    LabeledCall,
    SegmentEmbedder,
    collect_labeled_calls,
    embed_coarse_segments,
    embed_grouped_segments,
    fit_diarizer,
)
from voxskim.fitting.engine.merger import fit_merge_parameters
from voxskim.fitting.engine.reference_trials import sample_reference_trials
from voxskim.fitting.simulation.calls import CALL_FOLD_COUNT, CallPlan
from voxskim.fitting.simulation.corpus import BackgroundCorpus, MapFunction
from voxskim.speech.arrays import Arrays, Mask, add_key_prefix, select_by_prefix
from voxskim.speech.components import SpeakerEmbedder
from voxskim.speech.diarization.vad import VoiceActivityDetector

MIN_MULTI_SESSION_SPEAKERS = 2 * FOLD_COUNT

_CALL_COUNT_RANGE = 30, 240  # one simulated call for each speaker, within these limits
# Each pair is for speakers with several sessions, then for those with one.
_BACKGROUND_PLANS = ClipPlan(10, (1, 20)), ClipPlan(4, (2, 10))
_EXTRA_PLANS = ClipPlan(8, (1.5, 20)), ClipPlan(14, (1.5, 20))
_MIN_POPULATION_SIZE = 10
# The limit is 5%. Simulated cases overstate the rate, because crowdsourced corpora have people
# under two names. A weaker engine's rate varies more between cases, so it needs a wide margin.
_STRANGER_NAMING_RATES = {NEURAL_ENGINE: 0.07}
_DEFAULT_STRANGER_NAMING_RATE = 0.01


def fit_engine(
    name: str,
    speakers: Mapping[str, Sequence[Path]],
    noises: Sequence[Path],
    base_parameters: Arrays | None = None,
    map_function: MapFunction = map,
    on_step: Callable[[str], None] = lambda step: None,
    extra_speakers: Mapping[str, Sequence[Path]] | None = None,
    music: Sequence[Path] = (),
    keeps_components: bool = False,
) -> Arrays:
    """Return the parameters of engine `name`. `speakers` has one clean recording per session.

    With `base_parameters`, the recordings are in-domain data and are not degraded, and only the
    back end and its calibration are adapted. `map_function` may run tasks in parallel. `on_step`
    is called with a description at the start of each step.

    `extra_speakers` speak other languages or in other styles. They count for all but the
    components. Names that differ only in their final digits belong to one population. `music` is
    used like `noises`, but only in simulated calls. With `keeps_components`, those of the wheel
    are reused, so voiceprints stay comparable with its engine's.
    """
    spec = get_engine_spec(name)
    spec.locate_models()
    corpus = _build_corpus(speakers, noises)
    multi_session_count = sum(len(sessions) > 1 for sessions in corpus.speakers)
    if multi_session_count < MIN_MULTI_SESSION_SPEAKERS:
        raise UsageError(
            f"Calibration needs at least {MIN_MULTI_SESSION_SPEAKERS} speakers who each have"
            f" recordings from two or more sessions, and there are {multi_session_count}."
        )
    if base_parameters is not None:
        on_step("Adapting the back end")
        return adapt_backend(name, base_parameters, corpus, map_function)

    extra_speakers = extra_speakers or {}
    extra_corpus = _build_corpus(extra_speakers, noises)
    # Scores are optimistic for speakers that the network was tuned on, so they calibrate nothing.
    tuning_speakers = load_tuning_speakers(spec)
    is_tuned = np.isin([*sorted(speakers), *sorted(extra_speakers)], tuning_speakers)
    plans = _plan_calls(corpus.speakers + extra_corpus.speakers, is_tuned, [*noises, *music])
    if keeps_components:
        component_parameters = select_by_prefix(COMPONENTS_SECTION, load_bundled_parameters(spec))
    else:
        on_step("Fitting the front end")
        component_parameters = fit_component_parameters(spec, corpus, map_function)
    components = spec.build_components(component_parameters)
    on_step("Fitting the speech detector")
    detector = VoiceActivityDetector(fit_detector(components.segmenter, plans, map_function))
    on_step("Fitting the diarizer")

    def collect_calls(embed_segments: SegmentEmbedder) -> list[list[LabeledCall]]:
        collect = partial(collect_labeled_calls, embed_segments, components.segmenter, detector)
        return [collect(plan, map_function) for plan in plans]

    coarse_diarizer = None
    if spec.coarse_evidence_weight:
        coarse_calls = list(chain(*collect_calls(embed_coarse_segments)))
        coarse_diarizer = fit_diarizer(coarse_calls, spec.coarse_evidence_weight, COARSE_SHRINKAGE)
    calls, tuned_calls = collect_calls(
        partial(embed_grouped_segments, components.segment_encoder, coarse_diarizer)
    )
    diarizer = fit_diarizer(calls + tuned_calls, spec.segment_evidence_weight)
    on_step("Fitting the back end")
    examples = _collect_examples(components.speaker_embedder, corpus, extra_corpus, map_function)
    populations = _select_calibration_speakers(corpus, sorted(extra_speakers), is_tuned)
    parameters: dict[str, Any] = {
        "format": np.array(FITTED_FORMAT_VERSION),
        "engine": np.array(name),
        TUNING_SPEAKERS_KEY: tuning_speakers,
        **add_key_prefix(COMPONENTS_SECTION, component_parameters),
        **add_key_prefix("detector", detector.layers),
        **add_key_prefix("diarizer", diarizer.to_arrays()),
        **add_key_prefix("coarse_diarizer", coarse_diarizer.to_arrays() if coarse_diarizer else {}),
        **_fit_backends(spec, examples, populations),
    }
    on_step("Calibrating within calls")
    return parameters | dict(
        fit_merge_parameters(parameters, calls, tuned_calls, plans[0].corpus, map_function)
    )


def assign_populations(names: Sequence[str]) -> list[str]:
    """Return each name without its final digits, or "" if too few names share that."""
    prefixes = [name.rstrip("0123456789") for name in names]
    sizes = Counter(prefixes)
    return [prefix if sizes[prefix] >= _MIN_POPULATION_SIZE else "" for prefix in prefixes]


def _plan_calls(
    speakers: Sequence[tuple[Path, ...]], is_tuned: Mask, noises: Sequence[Path]
) -> list[CallPlan]:
    """Return the calls between held-out speakers, then those between tuning speakers."""
    call_count = int(np.clip(len(speakers), *_CALL_COUNT_RANGE))
    tuned_call_count = call_count // 2 if is_tuned.sum() >= CALL_FOLD_COUNT else 0
    return [
        CallPlan(BackgroundCorpus(tuple(compress(speakers, mask)), tuple(noises)), count)
        for mask, count in ((~is_tuned, call_count), (is_tuned, tuned_call_count))
    ]


def _select_calibration_speakers(
    corpus: BackgroundCorpus, extra_names: Sequence[str], is_tuned: Mask
) -> dict[int, str]:
    """Return the population of each speaker who calibrates the back end, by speaker index.

    The single-session speakers of `corpus` are used only if there are no extra speakers.
    """
    populations = {
        index: ""
        for index, sessions in enumerate(corpus.speakers)
        if len(sessions) > 1 or not extra_names
    } | dict(enumerate(assign_populations(extra_names), len(corpus.speakers)))
    return {index: name for index, name in populations.items() if not is_tuned[index]}


def _fit_backends(
    spec: EngineSpec, examples: Sequence[LabeledVoiceprint], populations: Mapping[int, str]
) -> Arrays:
    folds = build_calibrated_folds(examples, populations)
    naming_rate = _STRANGER_NAMING_RATES.get(spec, _DEFAULT_STRANGER_NAMING_RATE)
    return {
        **add_key_prefix("backend", fit_adaptive_backend(examples, folds, naming_rate).to_arrays()),
        **add_key_prefix("merger", fit_merge_backend(examples).to_arrays()),
        REFERENCE_TRIALS_KEY: sample_reference_trials(folds),
    }


def _build_corpus(
    speakers: Mapping[str, Sequence[Path]], noises: Sequence[Path]
) -> BackgroundCorpus:
    return BackgroundCorpus(
        tuple(tuple(speakers[speaker]) for speaker in sorted(speakers)), tuple(noises)
    )


def _collect_examples(
    embedder: SpeakerEmbedder,
    corpus: BackgroundCorpus,
    extra_corpus: BackgroundCorpus,
    map_function: MapFunction,
) -> list[LabeledVoiceprint]:
    """Sample the speakers of `corpus`, then `extra_corpus` with later indices."""
    offset = len(corpus.speakers)
    examples = collect_labeled_voiceprints(embedder, corpus, *_BACKGROUND_PLANS, map_function)
    extra = collect_labeled_voiceprints(embedder, extra_corpus, *_EXTRA_PLANS, map_function)
    return examples + [replace(example, speaker=offset + example.speaker) for example in extra]
