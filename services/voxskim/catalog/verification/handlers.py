"""The handlers of VerificationService."""

from google.protobuf.empty_pb2 import Empty

from voxskim import v1
from voxskim.catalog.auth.context import with_write_scope
from voxskim.catalog.auth.routing import RpcHandlers
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.errors import NotFoundError
from voxskim.catalog.verification.caller_enrollment import enroll_caller_from_clips
from voxskim.catalog.verification.challenges import issue_challenge
from voxskim.catalog.verification.claims import find_speaker_by_identity, verify_identity_claim
from voxskim.catalog.verification.lockouts import clear_lockout

handlers = RpcHandlers()
handlers.register("EnrollCaller")(enroll_caller_from_clips)
handlers.register("VerifyCaller")(verify_identity_claim)


@handlers.register("CreateChallenge")
@with_write_scope
def create_challenge(scope: AccessScope, request: v1.CreateChallengeRequest) -> v1.Challenge:
    if speaker := find_speaker_by_identity(scope, request.identity):
        scope.created_resource = f"speakers/{speaker.id}"
    return issue_challenge(scope, speaker, request)


@handlers.register("UnlockCaller")
@with_write_scope
def unlock_caller(scope: AccessScope, request: v1.UnlockCallerRequest) -> Empty:
    if not (speaker := find_speaker_by_identity(scope, request.identity)):
        raise NotFoundError(f"The case has no speaker {request.identity!r}.")
    scope.created_resource = f"speakers/{speaker.id}"
    clear_lockout(scope.repository, speaker.id)
    return Empty()
