"""Compare the known person with the questioned voices."""

import math
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version

import numpy as np

from voxskim.comparison import statements
from voxskim.comparison.reference_trials import summarize_reference_trials
from voxskim.comparison.results import Comparison, Outcome, Side, Software, VoicePair
from voxskim.comparison.sides import AnalyzedFile, Person, find_people, prepare_side
from voxskim.engines.registry import get_engine_spec, load_bundled_parameters
from voxskim.errors import UsageError
from voxskim.speech.arrays import Floats, pack_arrays
from voxskim.speech.engine import Engine
from voxskim.speech.stages.enroll import MIN_ENROLLMENT_SECONDS

# A voice with less speech than this fraction of the first voice's is not the known person.
_MIN_RIVAL_SPEECH_RATIO = 0.2


def compare_analyzed_files(
    known_files: Sequence[AnalyzedFile],
    questioned_files: Sequence[AnalyzedFile],
    engine: Engine,
    known_voice: int | None = None,
) -> Comparison:
    """Score with the back end of `engine`. `known_voice` selects a voice of the known side."""
    known_files = prepare_side(known_files, "K")
    questioned_files = prepare_side(questioned_files, "Q", known_files)
    known_people = find_people(known_files, engine, is_known_side=True)
    questioned_people = find_people(questioned_files, engine, is_known_side=False)
    known, questioned = (
        Side(tuple(item.file for item in files), tuple(person.voice for person in people))
        for files, people in ((known_files, known_people), (questioned_files, questioned_people))
    )
    candidates = _list_known_candidates(known_people, known_voice, engine)
    outcome = _decide_outcome(known, questioned, len(candidates))
    scored_voice = candidates[0].voice if outcome == "scored" else None
    comparison = Comparison(
        outcome=outcome,
        conclusion=statements.FAILURE_CONCLUSIONS.get(outcome, ""),
        known=known,
        questioned=questioned,
        pairs=_score_pairs(known_people, questioned_people, engine),
        software=_describe_software(engine),
        warnings=tuple(statements.list_warnings(known, questioned, scored_voice)),
        limits=statements.LIMITS,
    )
    if scored_voice is None:
        return comparison
    llrs = [pair.llr for pair in comparison.pairs if pair.known_voice == scored_voice.number]
    # Each questioned voice is equally likely to be the known person's, so the ratios are averaged.
    # The highest alone would overstate the evidence by up to the number of voices.
    llr = float(np.logaddexp.reduce(llrs)) - math.log(len(llrs))
    best_voice = questioned.voices[int(np.argmax(llrs))]
    seconds = min(scored_voice.speech_seconds, best_voice.speech_seconds)
    return replace(
        comparison,
        llr=llr,
        conclusion=statements.format_conclusion(llr, len(llrs)),
        known_voice=scored_voice.number,
        reference_trials=summarize_reference_trials(engine.fitted_parameters, llr, seconds),
    )


def _has_enough_speech(person: Person) -> bool:
    return person.voice.speech_seconds >= MIN_ENROLLMENT_SECONDS


def _list_known_candidates(
    people: Sequence[Person], known_voice: int | None, engine: Engine
) -> list[Person]:
    """Return the first of `people`, and each other person who may as well be the known one."""
    if known_voice is not None:
        if not 1 <= known_voice <= len(people):
            raise UsageError(
                f"There is no known voice {known_voice}: the known side has {len(people)}."
            )
        people = [people[known_voice - 1]]
    if not (people and _has_enough_speech(people[0])):
        return []
    first = people[0].voice
    llrs = _compute_llrs(people[:1], people, engine)[0]
    return [people[0]] + [
        person
        for person, llr in zip(people[1:], llrs[1:], strict=True)
        if llr < 0  # otherwise it is more likely a wrong split of the first voice
        and _has_enough_speech(person)
        and len(person.voice.file_ids) >= len(first.file_ids)
        and person.voice.speech_seconds >= _MIN_RIVAL_SPEECH_RATIO * first.speech_seconds
    ]


def _compute_llrs(first: Sequence[Person], second: Sequence[Person], engine: Engine) -> Floats:
    first_rows, second_rows = (
        engine.backend.project_voiceprints([person.voiceprint for person in people])
        for people in (first, second)
    )
    return engine.backend.compute_llrs(first_rows, second_rows)


def _decide_outcome(known: Side, questioned: Side, candidate_count: int) -> Outcome:
    if any(all(file.error for file in side.files) for side in (known, questioned)):
        return "unreadable"
    known_ids = {file.id for file in known.files}
    if not questioned.voices and any(file.copy_of in known_ids for file in questioned.files):
        return "same-recording"
    if not (candidate_count and questioned.voices):
        return "too-little-speech"
    return "scored" if candidate_count == 1 else "ambiguous-known-voice"


def _score_pairs(
    known_people: Sequence[Person], questioned_people: Sequence[Person], engine: Engine
) -> tuple[VoicePair, ...]:
    known_people = list(filter(_has_enough_speech, known_people))
    if not (known_people and questioned_people):
        return ()
    llrs = _compute_llrs(known_people, questioned_people, engine)
    return tuple(
        VoicePair(known.voice.number, questioned.voice.number, llr)
        for known, row in zip(known_people, llrs.tolist(), strict=True)
        for questioned, llr in zip(questioned_people, row, strict=True)
    )


def _describe_software(engine: Engine) -> Software:
    spec, parameters = get_engine_spec(engine.name), pack_arrays(engine.fitted_parameters)
    return Software(
        version=version("voxskim"),
        engine=engine.name,
        engine_digest=engine.digest,
        fitted_sha256=sha256(parameters).hexdigest(),
        has_bundled_parameters=parameters == pack_arrays(load_bundled_parameters(spec)),
        model_sha256s={model.name: model.sha256 for model in spec.model_files},
    )
