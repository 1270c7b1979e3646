"""Caller enrollment and verification: replay detection, lockouts and thresholds."""

from collections import Counter
from concurrent.futures import CancelledError, ThreadPoolExecutor
from unittest import mock

import grpc
import numpy as np
import pytest
import sqlalchemy as sa
from tests.builders import (
    load_sample_audio,
    make_silence,
    make_speech,
    make_tone,
    read_reference_turns,
)
from tests.catalog.harness import CASE_NAME, SPEAKER_EN, expect_rpc_error
from tests.catalog.remnants import find_remnants

from voxskim import v1
from voxskim.audio import SAMPLE_RATE
from voxskim.audio.degradation import apply_wav_codec
from voxskim.catalog import clock
from voxskim.catalog.db import tables
from voxskim.catalog.verification import replays

Verdict = v1.VerifyCallerResponse
FIRST_UTTERANCE, SECOND_UTTERANCE = np.hsplit(make_speech("core-en")[:, : 7 * SAMPLE_RATE], 2)
ENROLLMENT_AUDIO = [
    load_sample_audio(f"speakers/core-en/{file}") for file in ("first.mp3", "second.gsm")
]


def make_clip(samples):
    return {"content": samples.astype("<i2").tobytes(), "extension": ".sln"}


def make_impostor_utterance(index=0):
    """Return utterance `index` (0 to 7) of a speaker other than core-en."""
    recordings = [
        load_sample_audio(f"speakers/core-it/{file}") for file in ("first.mp3", "second.gsm")
    ]
    return np.array_split(np.hstack(recordings), 8, axis=1)[index]


def simulate_playback(samples):
    return apply_wav_codec(np.pad(samples[0], (3333, 0)) * 0.4 / 32768)[None] * 32768


def submit_claim(harness, samples, identity="core-en", **fields):
    if "challenge_id" not in fields:
        fields["free_speech"] = True
    return harness.verifier.VerifyCaller(
        parent=CASE_NAME, identity=identity, clip=make_clip(samples), **fields
    )


def format_outcome(verdict):
    name = (
        Verdict.Reason.Name(verdict.reason)
        if verdict.reason
        else Verdict.Result.Name(verdict.result)
    )
    assert bool(verdict.reason) == (verdict.result == Verdict.RESULT_REJECT)
    return name.partition("_")[2].lower()


def get_claim_outcome(*arguments, **fields):
    return format_outcome(submit_claim(*arguments, **fields))


def enroll_caller(harness, identity="core-en", utterances=ENROLLMENT_AUDIO):
    return harness.verifier.EnrollCaller(
        parent=CASE_NAME, identity=identity, clips=list(map(make_clip, utterances))
    )


def read_verification_rows(harness):
    with harness.database.begin_read() as connection:
        verification_tables = tables.utterances, tables.lockouts, tables.thresholds
        return [connection.execute(sa.select(table)).all() for table in verification_tables]


def test_caller_is_verified_despite_backlog_and_after_training(empty):
    empty.upload_sample_calls()
    assert enroll_caller(empty).enrolled
    accepted = submit_claim(empty, FIRST_UTTERANCE)
    rejected = submit_claim(empty, make_impostor_utterance())
    assert (format_outcome(accepted), format_outcome(rejected)) == ("accept", "mismatch")
    assert rejected.llr < accepted.threshold <= accepted.llr
    assert empty.supervisor.GetProgress(name=CASE_NAME).pending_count == 5

    empty.run_pending_jobs()
    assert empty.viewer.GetSpeaker(name=SPEAKER_EN).state == v1.Speaker.STATE_READY
    assert "core-en" in empty.get_labels_by_file()["call1.wav"]
    assert get_claim_outcome(empty, SECOND_UTTERANCE) == "accept"


def test_enrollment_never_replaces_a_voiceprint(full):
    objects_before = full.read_all_objects()
    for identity in ("core-en", " CORE-EN "):
        for clips in ([], [make_clip(make_speech("core-ru"))]):
            fields = {"parent": CASE_NAME, "identity": identity, "clips": clips}
            with expect_rpc_error("ALREADY_EXISTS"):
                full.verifier.EnrollCaller(**fields)
    assert full.read_all_objects() == objects_before


def test_concurrent_enrollments_of_one_identity_store_only_one(empty, harness_factory):
    def try_enroll(harness, voice):
        try:
            return enroll_caller(harness, "4711", [make_speech(voice)]).enrolled
        except grpc.RpcError as error:
            return error.code().name

    replicas = [empty, harness_factory.create_replica(empty)]
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(try_enroll, replicas, ["core-en", "core-it"]))
    assert Counter(outcomes) == {True: 1, "ALREADY_EXISTS": 1}
    assert len({key.split("/")[3] for key in empty.read_all_objects() if "/originals/" in key}) == 1


def test_too_little_speech_stores_nothing_and_is_not_counted(full):
    objects_before = full.read_all_objects()
    for samples in (make_silence(3), make_tone(3, 440), make_speech("core-en", 0.4)):
        assert get_claim_outcome(full, samples) == "too_little_speech"
        assert get_claim_outcome(full, samples, "nobody") == "too_little_speech"
    response = enroll_caller(full, "4711", [make_silence(2), make_speech("core-ru", 3)])
    assert not response.enrolled
    assert 1 < response.speech_seconds < 5
    assert get_claim_outcome(full, FIRST_UTTERANCE, "4711") == "not_enrolled"
    assert (full.read_all_objects(), read_verification_rows(full)) == (objects_before, [[], [], []])


def test_replay_of_earlier_attempt_is_detected_on_any_replica(full, harness_factory):
    assert get_claim_outcome(full, FIRST_UTTERANCE) == "accept"
    replica = harness_factory.create_replica(full)
    assert get_claim_outcome(replica, simulate_playback(FIRST_UTTERANCE)) == "replay"
    assert (
        get_claim_outcome(replica, np.hstack([SECOND_UTTERANCE, FIRST_UTTERANCE[:, SAMPLE_RATE:]]))
        == "replay"
    )


def test_concurrent_claims_with_same_audio_are_accepted_once(full, harness_factory):
    with ThreadPoolExecutor() as pool:
        outcomes = pool.map(
            lambda harness: get_claim_outcome(harness, FIRST_UTTERANCE),
            [full, harness_factory.create_replica(full)],
        )
    assert sorted(outcomes) == ["accept", "replay"]


def test_replay_of_enrollment_audio_is_detected_for_every_sample_source(empty, full):
    excerpt = simulate_playback(ENROLLMENT_AUDIO[1][:, 2 * SAMPLE_RATE : 5 * SAMPLE_RATE])
    enroll_caller(empty)
    assert get_claim_outcome(empty, excerpt) == get_claim_outcome(full, excerpt) == "replay"

    full.analyst.CreateSample(parent=SPEAKER_EN, voice=full.find_voice(1, "core-en").name)
    turn = max(read_reference_turns("call1")["core-en"], key=lambda turn: turn.duration)
    start, end = round(turn.start * SAMPLE_RATE), round(turn.end * SAMPLE_RATE)
    utterances = load_sample_audio("calls/call1.wav")[:, start:end]
    assert get_claim_outcome(full, simulate_playback(utterances)) == "replay"


def test_rejected_attempts_do_not_evict_accepted_fingerprints(full, monkeypatch):
    monkeypatch.setitem(replays._MAX_STORED_ATTEMPTS, False, 2)
    get_claim_outcome(full, FIRST_UTTERANCE)
    for index in range(4):
        get_claim_outcome(full, make_impostor_utterance(index))
    assert (
        Counter((row.matched, row.sample_id) for row in read_verification_rows(full)[0])[
            False, None
        ]
        == 2
    )
    assert get_claim_outcome(full, FIRST_UTTERANCE) == "replay"


def test_lockout_duration_doubles_until_a_claim_is_accepted(full, advance_clock):
    def trigger_lockout():
        """Submit two rejected claims, and return the lockout duration in seconds."""
        verdicts = [
            submit_claim(full, make_impostor_utterance(), lockout_rejections=2) for _ in range(2)
        ]
        assert [verdict.HasField("unlock_time") for verdict in verdicts] == [False, True]
        remaining_us = verdicts[1].unlock_time.ToMicroseconds() - clock.get_current_time_us()
        return remaining_us / clock.MICROSECONDS_PER_SECOND

    assert 800 < trigger_lockout() <= 900
    locked = submit_claim(full, FIRST_UTTERANCE)
    assert (format_outcome(locked), locked.HasField("llr")) == ("locked", False)
    assert get_claim_outcome(full, make_speech("core-it"), "core-it") == "accept"
    advance_clock(900)
    assert 1700 < trigger_lockout() <= 1800
    advance_clock(1800)
    assert (
        get_claim_outcome(full, FIRST_UTTERANCE, lockout_rejections=2) == "replay"
    )  # submitted during the lockout
    assert get_claim_outcome(full, SECOND_UTTERANCE) == "accept"
    assert 800 < trigger_lockout() <= 900


def test_merge_and_undo_preserve_lockout_and_fingerprints(full):
    assert get_claim_outcome(full, FIRST_UTTERANCE) == "accept"
    submit_claim(full, make_impostor_utterance(), lockout_rejections=1)
    alias = full.analyst.CreateSpeaker(parent=CASE_NAME, speaker={"display_name": "alias"}).name
    change = full.analyst.MergeSpeakers(name=alias, other=SPEAKER_EN)
    full.run_pending_jobs()
    assert get_claim_outcome(full, SECOND_UTTERANCE, "alias") == "locked"
    full.analyst.UndoChange(name=change.name)
    full.run_pending_jobs()
    assert get_claim_outcome(full, make_impostor_utterance(1)) == "locked"
    full.supervisor.UnlockCaller(parent=CASE_NAME, identity="core-en")
    assert get_claim_outcome(full, FIRST_UTTERANCE) == "replay"


def test_concurrent_claims_on_two_replicas_share_the_rejection_limit(full, harness_factory):
    replicas = [full, harness_factory.create_replica(full)]
    with ThreadPoolExecutor(8) as pool:
        outcomes = Counter(
            pool.map(
                lambda index: get_claim_outcome(
                    replicas[index % 2], make_impostor_utterance(index)
                ),
                range(8),
            )
        )
    assert outcomes == {"mismatch": 5, "locked": 3}
    request = {"parent": CASE_NAME, "identity": "core-en"}
    with expect_rpc_error("PERMISSION_DENIED ROLE_MISSING"):
        full.verifier.UnlockCaller(**request)
    full.analyst.UnlockCaller(**request)
    assert get_claim_outcome(replicas[1], FIRST_UTTERANCE) == "accept"


def test_archive_preserves_new_caller_and_attempts(empty, harness_factory):
    enroll_caller(empty)
    get_claim_outcome(empty, FIRST_UTTERANCE)
    destination = harness_factory.create_harness()
    destination.import_archive(empty.supervisor.ExportCase(name=CASE_NAME))
    assert (
        get_claim_outcome(destination, FIRST_UTTERANCE),
        get_claim_outcome(destination, SECOND_UTTERANCE),
    ) == ("replay", "accept")


def test_lower_false_acceptance_rate_raises_threshold(full, classic):
    default_verdict = submit_claim(full, FIRST_UTTERANCE)
    strict_verdict = submit_claim(full, SECOND_UTTERANCE, false_acceptance_rate=1e-200)
    assert default_verdict.threshold == pytest.approx(2.706 - classic.backend.slack, abs=1e-3)
    assert (format_outcome(default_verdict), format_outcome(strict_verdict)) == (
        "accept",
        "mismatch",
    )


def test_per_speaker_threshold_is_recomputed_when_model_changes(empty):
    enroll_caller(empty)
    first = submit_claim(empty, FIRST_UTTERANCE, per_speaker=True)
    assert format_outcome(first) == "accept"
    assert first.threshold != submit_claim(empty, make_impostor_utterance()).threshold
    [old_row] = read_verification_rows(empty)[2]
    empty.analyst.UploadSample(parent=SPEAKER_EN, file="a.sln", content=FIRST_UTTERANCE.tobytes())
    empty.run_pending_jobs()
    assert get_claim_outcome(empty, SECOND_UTTERANCE, per_speaker=True) == "accept"
    [new_row] = read_verification_rows(empty)[2]
    assert old_row.value == first.threshold
    assert new_row.model_sha256 != old_row.model_sha256


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"false_acceptance_rate": 0},
        {"false_acceptance_rate": 0.5},
        {"lockout_rejections": -1},
        {"lockout_seconds": 10**6},
        {"identity": " "},
        {"clip": {}},
        {"clip": {"content": b"not audio", "extension": ".wav"}},
        {"clip": make_clip(make_silence(61))},
        {"free_speech": False},
        {"free_speech": None},
    ],
)
def test_invalid_claim_is_rejected(full, invalid_fields):
    fields = {
        "parent": CASE_NAME,
        "identity": "core-en",
        "clip": make_clip(FIRST_UTTERANCE),
        "free_speech": True,
    } | invalid_fields
    with expect_rpc_error("INVALID_ARGUMENT"):
        full.verifier.VerifyCaller(**fields)


def test_verdict_is_audited(full):
    get_claim_outcome(full, make_impostor_utterance())
    [entry] = [entry for entry in full.list_audit_entries() if entry.action == "VerifyCaller"]
    assert entry.resource.endswith("speakers/1")
    assert "REASON_MISMATCH" in entry.detail


@pytest.mark.parametrize("erased_resource", ["speaker", "case"])
def test_erasure_removes_all_caller_data(empty, erased_resource):
    enroll_caller(empty, "Zoltan", ENROLLMENT_AUDIO[:1])
    get_claim_outcome(empty, ENROLLMENT_AUDIO[0], "Zoltan", per_speaker=True)
    assert all(read_verification_rows(empty))
    patterns = [b"Zoltan", *(row.fingerprint[400:464] for row in read_verification_rows(empty)[0])]
    if erased_resource == "speaker":
        empty.supervisor.EraseSpeaker(name=SPEAKER_EN)
    else:
        empty.supervisor.EraseCase(name=CASE_NAME)
    assert read_verification_rows(empty) == [[], [], []]
    assert all("/setups/" in key for key in empty.read_all_objects())
    assert find_remnants(empty, *(pattern for pattern in patterns if pattern.strip(b"\0"))) == []


def test_cancelled_claim_can_be_retried(full, caplog):
    workers = full.catalog.resources.workers
    cancel_decoding = mock.patch.object(workers, "decode_clip", side_effect=CancelledError)
    with cancel_decoding, expect_rpc_error("UNAVAILABLE"):
        submit_claim(full, FIRST_UTTERANCE)
    assert "failed" not in caplog.text
    assert get_claim_outcome(full, FIRST_UTTERANCE) == "accept"
