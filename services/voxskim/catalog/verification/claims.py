"""Accepting or rejecting a caller's identity claim."""

from dataclasses import dataclass

from voxskim import v1
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.auth.requests import validate_and_summarize_request
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clips import build_scoring_engine_ref, request_voice_scores
from voxskim.catalog.db.tables import SpeakerRow, speakers
from voxskim.catalog.errors import InvalidArgumentError, UnavailableError
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.speakers.naming import build_speaker_name_filter
from voxskim.catalog.verification import challenges, lockouts, replays, sample_audio
from voxskim.catalog.verification.utterance import analyze_utterance
from voxskim.formats.speaker_names import normalize_speaker_name
from voxskim.speech.dsp.fingerprint import Fingerprint
from voxskim.speech.scoring.verification import compute_threshold_for_far

_DEFAULT_FALSE_ACCEPTANCE_RATE = 0.01


@dataclass(frozen=True)
class _Attempt:
    llr: float
    fingerprint: Fingerprint
    has_wrong_digits: bool


def find_speaker_by_identity(scope: AccessScope, identity: str) -> SpeakerRow | None:
    """Match case-sensitively, because a dialplan may treat "ALICE" and "alice" as two people."""
    is_exact_match = speakers.c.display_name == normalize_speaker_name(identity)
    return scope.find_row(speakers, build_speaker_name_filter(identity), is_exact_match)


def verify_identity_claim(
    context: RpcContext, request: v1.VerifyCallerRequest
) -> v1.VerifyCallerResponse:
    if not (request.challenge_id or request.free_speech):
        raise InvalidArgumentError(
            "Give the challenge_id from CreateChallenge, or set free_speech to accept any words."
        )
    policy = lockouts.build_lockout_policy(request.lockout_rejections, request.lockout_seconds)
    false_acceptance_rate = _parse_false_acceptance_rate(request)
    response = v1.VerifyCallerResponse(result=v1.VerifyCallerResponse.RESULT_REJECT)
    with context.open_read_scope() as scope:
        repository, speaker = scope.repository, find_speaker_by_identity(scope, request.identity)
        engine_ref = build_scoring_engine_ref(repository)
        response.threshold = compute_threshold_for_far(
            false_acceptance_rate, repository.engine, is_challenge=bool(request.challenge_id)
        )
        new_sources = []
        if speaker and speaker.model_key:
            context.resource = f"speakers/{speaker.id}"
            new_sources = sample_audio.list_samples_without_fingerprints(repository, speaker)
        elif speaker and speaker.state == v1.Speaker.STATE_TRAINING:
            raise UnavailableError("The speaker's model is being trained. Try again.", "NOT_READY")

    challenge = None
    if request.challenge_id:
        # Before the analysis, so that neither a slow worker nor a concurrent claim affects it.
        with context.open_write_scope(record_audit=False) as scope:
            challenge = challenges.redeem_challenge(scope, speaker, request.challenge_id)
        if not challenge:
            response.reason = response.REASON_INVALID_CHALLENGE
            return _add_to_audit_detail(context, response)

    # The clip is checked before the identity. Otherwise TOO_LITTLE_SPEECH would reveal that the
    # identity exists.
    workers = context.resources.workers
    utterance = analyze_utterance(workers, engine_ref, request.clip, challenge)
    response.speech_seconds = utterance.speech_seconds
    if not (utterance.voice and utterance.voice.voiceprint.is_scorable):
        response.result = response.RESULT_TOO_LITTLE_SPEECH
        return _add_to_audit_detail(context, response)
    if utterance.has_multiple_voices:  # nothing is scored, so it does not count towards a lockout
        response.reason = response.REASON_MULTIPLE_VOICES
        return _add_to_audit_detail(context, response)
    response.reason = response.REASON_NOT_ENROLLED
    if not (speaker and speaker.model_key):
        return _add_to_audit_detail(context, response)

    model_key = repository.build_object_key(speaker.model_key)
    [[llr]] = request_voice_scores(workers, engine_ref, [utterance.voice], [model_key])
    if new_sources:
        sample_audio.add_sample_fingerprints(context, speaker, new_sources)
    if request.per_speaker:
        speaker_threshold = sample_audio.get_or_compute_speaker_threshold(context, speaker)
        if speaker_threshold is not None:
            response.threshold = speaker_threshold
    attempt = _Attempt(llr, utterance.compute_speech_fingerprint(), utterance.has_wrong_digits)
    with context.open_write_scope() as scope:
        if scope.has_rows(speakers, speakers.c.id == speaker.id):
            _decide_attempt(scope.repository, speaker.id, attempt, policy, response)
        return _add_to_audit_detail(context, response)


def _decide_attempt(
    repository: CaseRepository,
    speaker_id: int,
    attempt: _Attempt,
    policy: lockouts.LockoutPolicy,
    response: v1.VerifyCallerResponse,
) -> None:
    """Record the attempt and fill in `response`. The case's lock serializes concurrent attempts."""
    is_replay = replays.is_replay(repository, speaker_id, attempt.fingerprint)
    is_match = attempt.llr >= response.threshold and not (is_replay or attempt.has_wrong_digits)
    replays.store_attempt_fingerprint(repository, speaker_id, attempt.fingerprint, is_match)
    if lockouts.get_lockout_expiry(repository, speaker_id):
        response.reason = response.REASON_LOCKED  # without `llr`, which would guide more attempts
    elif is_match:
        response.result = response.RESULT_ACCEPT
        response.reason = response.REASON_UNSPECIFIED
        response.llr = attempt.llr
        lockouts.clear_lockout(repository, speaker_id)
    else:
        if is_replay:
            response.reason = response.REASON_REPLAY
        elif attempt.has_wrong_digits:
            response.reason = response.REASON_WRONG_DIGITS
        else:
            response.reason = response.REASON_MISMATCH
        response.llr = attempt.llr
        lockouts.record_rejection(repository, speaker_id, policy)
    if locked_until := lockouts.get_lockout_expiry(repository, speaker_id):
        response.unlock_time.FromMicroseconds(locked_until)


def _parse_false_acceptance_rate(request: v1.VerifyCallerRequest) -> float:
    if not request.HasField("false_acceptance_rate"):
        return _DEFAULT_FALSE_ACCEPTANCE_RATE
    if not 0 < (rate := request.false_acceptance_rate) < 0.5:
        raise InvalidArgumentError(f"false_acceptance_rate is {rate}, not above 0 and below 0.5.")
    return rate


def _add_to_audit_detail(
    context: RpcContext, response: v1.VerifyCallerResponse
) -> v1.VerifyCallerResponse:
    context.audit_detail["verdict"] = validate_and_summarize_request(response)
    return response
