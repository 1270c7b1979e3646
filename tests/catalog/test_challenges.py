"""Digit challenges. The sample's speakers were enrolled without digits."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import sqlalchemy as sa
from tests.builders import make_silence, make_speech
from tests.catalog.harness import CASE_NAME, SPEAKER_EN, expect_rpc_error
from tests.catalog.oracle_workers import OracleWorkers
from tests.catalog.test_callers import (
    FIRST_UTTERANCE,
    SECOND_UTTERANCE,
    format_outcome,
    get_claim_outcome,
    make_clip,
    submit_claim,
)
from tests.telephony.spoken_digits import make_spoken_digits

from voxskim.audio.serialization import deserialize_audio, serialize_audio
from voxskim.catalog.db import tables
from voxskim.catalog.verification import challenges
from voxskim.speech.serialization import deserialize_voices, serialize_voices
from voxskim.speech.voice import SAMPLE_RATE, Turn
from voxskim.workers.dispatch import LocalWorkers

DIGITS = "407193"
ANSWER = make_spoken_digits(DIGITS)


@pytest.fixture(autouse=True)
def check_digits_before_the_oracle(monkeypatch):
    """Check the digits for real. The voice is core-it's in Italian, and otherwise core-en's."""
    analyze_by_oracle = OracleWorkers.analyze_clip

    def analyze_clip(workers, request):
        if not (request.digits and deserialize_audio(request.audio).any()):
            return analyze_by_oracle(workers, request)
        response = LocalWorkers.analyze_clip(workers, request)
        duration = deserialize_audio(response.digit_audio or request.audio).shape[1] / SAMPLE_RATE
        request.audio = serialize_audio(make_speech(f"core-{request.language}", 3))
        [voice] = deserialize_voices(analyze_by_oracle(workers, request).voices)
        response.voices = serialize_voices([replace(voice, turns=(Turn(0, duration),))])
        return response

    monkeypatch.setattr(OracleWorkers, "analyze_clip", analyze_clip)


def create_challenge(harness, identity="core-en", digits=DIGITS, **fields):
    """Return the id of a challenge. `digits` replaces the random ones."""
    with mock.patch.object(challenges, "_generate_digits", return_value=digits):
        return harness.verifier.CreateChallenge(parent=CASE_NAME, identity=identity, **fields).id


def answer_challenge(harness, samples, identity="core-en", digits=DIGITS, **fields):
    challenge_id = create_challenge(harness, identity, digits, **fields)
    return get_claim_outcome(harness, samples, identity, challenge_id=challenge_id)


def count_challenges(harness):
    with harness.database.begin_read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(tables.challenges))


def test_challenges_have_fresh_distinct_digits_for_any_identity(empty):
    issued = [
        empty.verifier.CreateChallenge(parent=CASE_NAME, identity="nobody", digit_count=count)
        for count in (0, 4, 8, 8, 8)
    ]
    assert [len(set(challenge.digits)) for challenge in issued] == [6, 4, 8, 8, 8]
    assert len({challenge.digits for challenge in issued[2:]}) > 1
    assert answer_challenge(empty, ANSWER, "nobody") == "not_enrolled"


def test_claim_needs_the_digits_in_the_speakers_voice(full):
    assert answer_challenge(full, FIRST_UTTERANCE) == "wrong_digits"
    assert answer_challenge(full, ANSWER, "core-it") == "mismatch"
    assert answer_challenge(full, ANSWER) == "accept"
    assert answer_challenge(full, make_spoken_digits("2856"), digits="2857") == "wrong_digits"


def test_challenge_is_checked_in_its_language(full):
    samples = make_spoken_digits(DIGITS, "core-it")
    assert answer_challenge(full, samples, "core-it", language="it_IT") == "accept"


def test_earlier_answer_rearranged_is_a_replay(full):
    assert answer_challenge(full, ANSWER) == "accept"
    assert answer_challenge(full, make_spoken_digits("391704"), digits="391704") == "replay"


def test_wrong_digits_count_towards_the_lockout(full):
    verdicts = [
        submit_claim(full, samples, challenge_id=create_challenge(full), lockout_rejections=2)
        for samples in (FIRST_UTTERANCE, make_silence(2), SECOND_UTTERANCE, ANSWER)
    ]
    expected = ["wrong_digits", "too_little_speech", "wrong_digits", "locked"]
    assert list(map(format_outcome, verdicts)) == expected


def test_challenge_is_used_once_on_any_replica(full, harness_factory):
    challenge_id = create_challenge(full)
    with ThreadPoolExecutor() as pool:
        outcomes = pool.map(
            lambda harness: get_claim_outcome(harness, ANSWER, challenge_id=challenge_id),
            [full, harness_factory.create_replica(full)],
        )
    assert sorted(outcomes) == ["accept", "invalid_challenge"]


def test_challenge_is_bound_to_its_identity_and_principal(full):
    for identity in "core-it", "nobody":
        challenge_id = create_challenge(full, identity)
        assert get_claim_outcome(full, ANSWER, challenge_id=challenge_id) == "invalid_challenge"
    challenge_id = create_challenge(full)
    verdict = full.analyst.VerifyCaller(
        parent=CASE_NAME, identity="core-en", clip=make_clip(ANSWER), challenge_id=challenge_id
    )
    assert format_outcome(verdict) == "invalid_challenge"
    assert get_claim_outcome(full, ANSWER, challenge_id=challenge_id) == "accept"


def test_expired_challenge_is_refused_and_removed(full, advance_clock):
    challenge_id, _ = create_challenge(full), create_challenge(full)
    advance_clock(30)
    assert get_claim_outcome(full, ANSWER, challenge_id=challenge_id) == "invalid_challenge"
    create_challenge(full)
    assert count_challenges(full) == 1


def test_challenge_is_audited_without_digits_and_never_archived(full, harness_factory):
    challenge_id = create_challenge(full)
    [entry] = [entry for entry in full.list_audit_entries() if entry.action == "CreateChallenge"]
    assert entry.resource.endswith("speakers/1")
    assert DIGITS not in entry.detail
    destination = harness_factory.create_harness()
    destination.import_archive(full.supervisor.ExportCase(name=CASE_NAME))
    assert get_claim_outcome(destination, ANSWER, challenge_id=challenge_id) == "invalid_challenge"


def test_erasure_removes_challenges(full):
    create_challenge(full), create_challenge(full, "nobody")
    full.supervisor.EraseSpeaker(name=SPEAKER_EN)
    assert count_challenges(full) == 1
    full.supervisor.EraseCase(name=CASE_NAME)
    assert count_challenges(full) == 0


def test_invalid_challenge_request_is_rejected(empty):
    for fields in (
        {"digit_count": 3},
        {"digit_count": 9},
        {"lifetime_seconds": -1},
        {"lifetime_seconds": 121},
        {"language": "English"},
    ):
        with expect_rpc_error("INVALID_ARGUMENT"):
            create_challenge(empty, **fields)


@pytest.mark.parametrize("noise_dbfs", [-67, -50])
def test_same_background_noise_in_two_calls_is_no_replay(full, noise_dbfs):
    noise = np.random.default_rng(0).normal(0, 32768 * 10 ** (noise_dbfs / 20), (1, 24_000))
    for samples in FIRST_UTTERANCE, SECOND_UTTERANCE:
        assert get_claim_outcome(full, np.hstack([samples, noise])) == "accept"
