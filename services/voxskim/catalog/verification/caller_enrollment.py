"""Enrolling a caller synchronously, without the job queue."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack

from voxskim import v1
from voxskim.catalog import keys
from voxskim.catalog.auth.context import RpcContext
from voxskim.catalog.db.tables import speakers
from voxskim.catalog.errors import ConcurrentModificationError, InvalidArgumentError
from voxskim.catalog.jobs.model_invalidation import replace_speaker_model
from voxskim.catalog.recordings.admission import release_key_if_unclaimed, reserve_original_key
from voxskim.catalog.speakers import naming
from voxskim.catalog.speakers.enrollment import add_uploaded_sample, insert_speaker
from voxskim.catalog.speakers.training_jobs import build_model_columns
from voxskim.catalog.verification.utterance import analyze_utterance
from voxskim.speech.serialization import serialize_voices

_MAX_CLIP_COUNT = 10
_MIN_SPEECH_SECONDS = 5  # above the general minimum, because a caller cannot add samples later


def enroll_caller_from_clips(
    context: RpcContext, request: v1.EnrollCallerRequest
) -> v1.EnrollCallerResponse:
    if len(request.clips) > _MAX_CLIP_COUNT:
        raise InvalidArgumentError(
            f"clips has {len(request.clips)} items. The limit is {_MAX_CLIP_COUNT}."
        )
    with context.open_write_scope(record_audit=False) as scope:
        # With only the verifier role, this would let a caller take a hidden speaker's identity.
        if v1.ROLE_ANALYST in scope.roles:
            naming.rename_conflicting_hidden_speakers(scope, request.identity)
        naming.validate_new_speaker_name(scope.repository, request.identity)
        engine_ref = scope.repository.engine_ref

    workers = context.resources.workers
    utterances = [analyze_utterance(workers, engine_ref, clip) for clip in request.clips]
    speech_seconds = sum(utterance.speech_seconds for utterance in utterances)
    response = v1.EnrollCallerResponse(
        speech_seconds=speech_seconds,
        multiple_voices=any(utterance.has_multiple_voices for utterance in utterances),
    )
    if response.multiple_voices or response.speech_seconds < _MIN_SPEECH_SECONDS:
        return response
    voices = serialize_voices([utterance.voice for utterance in utterances if utterance.voice])
    if model := workers.train_model(v1.TrainModelRequest(engine=engine_ref, voices=voices)).model:
        speech_clips = [utterance.clip for utterance in utterances if utterance.voice]
        _store_caller(context, request.identity, engine_ref, speech_clips, model)
        response.enrolled = True
    return response


def _store_caller(
    context: RpcContext,
    identity: str,
    engine_ref: v1.EngineRef,
    clips: Sequence[v1.Clip],
    model: bytes,
) -> None:
    """Create a speaker with `clips` as samples. `model` is used until their training finishes."""
    with context.open_write_scope(record_audit=False) as scope:
        original_keys = [reserve_original_key(scope.repository) for _ in clips]
    # Under an original's prefix, the model is deleted with it on a refusal or an erasure.
    model_key = f"{keys.get_parent_prefix(original_keys[0])}model"
    with ExitStack() as stack:
        for original_key, clip in zip(original_keys, clips, strict=True):
            stack.enter_context(release_key_if_unclaimed(context.resources, original_key))
            context.resources.store.put(original_key, clip.content)
        context.resources.store.put(model_key, model)

        scope = stack.enter_context(context.open_write_scope())
        repository = scope.repository
        if repository.engine_ref != engine_ref:
            raise ConcurrentModificationError(
                "The case was moved to another engine during the enrollment. Try again."
            )
        speaker_id = insert_speaker(repository, v1.Speaker(display_name=identity))
        scope.created_resource = f"speakers/{speaker_id}"
        for number, (original_key, clip) in enumerate(zip(original_keys, clips, strict=True), 1):
            extension = clip.extension.lstrip(".") or "audio"
            submission = v1.Submission(
                sender=scope.principal,
                sha256=hashlib.sha256(clip.content).hexdigest(),
                size_bytes=len(clip.content),
                metadata=v1.RecordingMetadata(file=f"caller-{speaker_id}-{number}.{extension}"),
            )
            add_uploaded_sample(repository, speaker_id, submission, original_key)
        replace_speaker_model(
            repository,
            repository.get_row(speakers, speaker_id),
            model_key.removeprefix(repository.build_object_key("")),
            **build_model_columns(model),
        )
