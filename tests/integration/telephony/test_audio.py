import os
import socket
import time
import uuid
from pathlib import Path

import pytest
from tests.builders import make_silence, make_tone
from tests.integration.telephony.calls import UTTERANCE_PCM, list_played_prompts, run_call
from tools.scripted_asterisk import (
    FRAME_AUDIO,
    FRAME_DTMF,
    FRAME_END,
    FRAME_ERROR,
    FRAME_UUID,
    Utterance,
    encode_audio_frames,
    encode_frame,
)

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import parse_host_port

POUND_KEY_FRAME = encode_frame(FRAME_DTMF, b"#")
SILENCE_PCM = make_silence(1).tobytes()


def build_stream_script(*frames, result=0):
    def script(call, words):
        if words[0] == "EXEC":
            call.stream_frames(words[2], frames)
            return f"200 result={result}\n"
        return None

    return script


def build_record_script(create_file):
    """Return a script in which `create_file` writes the spool file."""

    def script(call, words):
        if words[0] == "RECORD":
            create_file(Path(f"{words[2]}.sln"))
            return "200 result=0 (timeout) endpos=800\n"
        return None

    return script


def test_utterance_is_truncated_to_max_duration(start_with_recorder, catalog):
    utterance = make_tone(3, 440).tobytes()
    assert (
        run_call(start_with_recorder(utterance_seconds=1), utterances=[utterance]).outcome
        == "accept"
    )
    assert catalog.requests[0].clip.content == utterance[:16_000]


@pytest.mark.parametrize(
    ("frames", "expected_pcm"),
    [
        (
            [
                encode_frame(FRAME_AUDIO, UTTERANCE_PCM),
                encode_frame(FRAME_DTMF, b"5"),
                encode_frame(FRAME_AUDIO),
                encode_frame(FRAME_AUDIO, UTTERANCE_PCM),
                POUND_KEY_FRAME,
            ],
            UTTERANCE_PCM * 2,
        ),
        (
            [
                encode_frame(FRAME_AUDIO, UTTERANCE_PCM),
                encode_frame(FRAME_END),
                encode_frame(FRAME_AUDIO, UTTERANCE_PCM),
            ],
            UTTERANCE_PCM,
        ),
        (
            encode_audio_frames(
                UTTERANCE_PCM + SILENCE_PCM + UTTERANCE_PCM + SILENCE_PCM * 3 + UTTERANCE_PCM
            ),
            UTTERANCE_PCM + SILENCE_PCM + UTTERANCE_PCM + SILENCE_PCM * 2,
        ),
        ([encode_frame(FRAME_AUDIO, UTTERANCE_PCM)], UTTERANCE_PCM),
    ],
    ids=["pound key", "end frame", "pause", "closed connection"],
)
def test_audiosocket_utterance_ends_at_terminator(start_service, catalog, frames, expected_pcm):
    assert (
        run_call(start_service(pause_seconds=2), script=build_stream_script(*frames)).outcome
        == "accept"
    )
    assert catalog.requests[0].clip.content == expected_pcm


@pytest.mark.parametrize("suppresses_silence", [False, True])
@pytest.mark.parametrize("delay_seconds", [0, 2.5, 4.5])
def test_pause_timer_starts_with_the_speech(
    start_with_recorder, catalog, delay_seconds, suppresses_silence
):
    pcm = make_tone(1, 440).tobytes()
    utterance = Utterance(
        pcm, delay_seconds, presses_pound_key=False, suppresses_silence=suppresses_silence
    )
    address = start_with_recorder(start_seconds=5, pause_seconds=2 + suppresses_silence)
    assert run_call(address, utterances=[utterance]).outcome == "accept"
    assert [pcm in request.clip.content for request in catalog.requests] == [True]


def test_click_does_not_start_the_pause_timer(start_with_recorder, catalog):
    pcm = UTTERANCE_PCM[:640] + SILENCE_PCM * 3 + UTTERANCE_PCM
    run_call(start_with_recorder(start_seconds=5, pause_seconds=2), utterances=[pcm])
    assert catalog.requests[0].clip.content == pcm


@pytest.mark.parametrize(
    "first_utterance",
    [
        Utterance(interrupts_beep=True),
        Utterance(UTTERANCE_PCM, delay_seconds=40),
        Utterance(UTTERANCE_PCM, delay_seconds=40, suppresses_silence=True),
    ],
    ids=["pound key during the beep", "silence", "suppressed silence"],
)
def test_caller_who_says_nothing_is_asked_again(start_with_recorder, catalog, first_utterance):
    address = start_with_recorder(start_seconds=5, pause_seconds=2)
    call = run_call(address, utterances=[first_utterance, UTTERANCE_PCM])
    assert (call.outcome, list_played_prompts(call)) == ("accept", ["please-try-again"])
    assert [request.clip.content for request in catalog.requests] == [UTTERANCE_PCM]


@pytest.mark.parametrize(
    "invalid_frame",
    [
        encode_frame(FRAME_ERROR, b"\x02"),
        encode_frame(0x12, UTTERANCE_PCM),
        encode_frame(FRAME_AUDIO, b"odd"),
    ],
)
def test_invalid_frame_fails_recording(start_service, catalog, invalid_frame):
    call = run_call(
        start_service(),
        script=build_stream_script(
            encode_frame(FRAME_AUDIO, UTTERANCE_PCM), invalid_frame, POUND_KEY_FRAME
        ),
    )
    assert (call.outcome, catalog.requests) == ("error recording-failed", [])


@pytest.mark.parametrize(
    ("reply_suffix", "reason"), [("HANGUP\n", "hangup"), ("", "recording-failed")]
)
def test_truncated_audio_is_not_verified(start_service, catalog, reply_suffix, reason):
    def script(call, words):
        if words[0] == "EXEC":
            stream_id, address = words[2].split(",")
            with socket.create_connection(parse_host_port(address)) as connection:
                connection.sendall(
                    encode_frame(FRAME_UUID, uuid.UUID(stream_id).bytes)
                    + encode_frame(FRAME_AUDIO, UTTERANCE_PCM)[:999]
                )
            return f"200 result=-1\n{reply_suffix}"
        return None

    assert (run_call(start_service(), script=script).outcome, catalog.requests) == (
        f"error {reason}",
        [],
    )


def test_missing_audiosocket_module_fails_recording(start_service):
    call = run_call(
        start_service(), script=lambda _, words: "200 result=-2\n" if "EXEC" in words else None
    )
    assert call.outcome == "error recording-failed"


def test_audiosocket_accepts_only_current_uuid_once(start_service, catalog):
    foreign_frames = [*encode_audio_frames(make_tone(0.1, 999).tobytes()), POUND_KEY_FRAME]

    def script(call, words):
        if words[0] == "EXEC":
            call.stream_frames(f"{uuid.uuid4()},{words[2].split(',')[1]}", foreign_frames)
            reply = call.execute_command(words)
            call.stream_frames(words[2], foreign_frames)
            return f"{reply}\n"
        return None

    assert run_call(start_service(), script=script).outcome == "accept"
    assert catalog.requests[0].clip.content == UTTERANCE_PCM


@pytest.mark.parametrize(
    ("setting", "expected_argument"),
    [
        ({"audiosocket_advertise": "tunnel.example:9"}, ",tunnel.example:9"),
        ({"spool_on_asterisk": "/mnt/shared"}, "/mnt/shared/voxskim-"),
    ],
)
def test_advertised_address_or_path_is_sent_to_asterisk(
    start_service, spool_directory, setting, expected_argument
):
    def skip_recording(call, words):
        return "200 result=-1\n" if words[0] in ("EXEC", "RECORD") else None

    recorder_settings = {"spool": spool_directory} if "spool_on_asterisk" in setting else {}
    call = run_call(start_service(**recorder_settings, **setting), script=skip_recording)
    assert [
        expected_argument in words[2] for words in call.commands if words[0] in ("EXEC", "RECORD")
    ] == [True]


def test_spool_file_is_read_after_asterisk_closes_it(start_service, spool_directory, catalog):
    def script(call, words):
        if words[0] == "NOOP":
            Path(f"{call.commands[-2][2]}.sln").write_bytes(UTTERANCE_PCM * 2)

    run_call(start_service(spool=spool_directory), script=script)
    assert catalog.requests[0].clip.content == UTTERANCE_PCM * 2


def test_spool_reads_only_regular_files(start_service, spool_directory, catalog, tmp_path):
    address, outside_path = start_service(spool=spool_directory), tmp_path / "elsewhere"
    outside_path.write_bytes(UTTERANCE_PCM)
    for create_file in (lambda path: None, lambda path: path.symlink_to(outside_path)):
        assert (
            run_call(address, script=build_record_script(create_file)).outcome
            == "error recording-failed"
        )
    assert run_call(address, script=build_record_script(os.mkfifo)).outcome == "too-little-speech"
    assert outside_path.exists()
    assert not catalog.requests


def test_spool_cleanup_removes_only_stale_recordings(start_service, spool_directory):
    stale_path, active_path, foreign_path = (
        spool_directory / "voxskim-1.sln",
        spool_directory / "voxskim-2.sln",
        spool_directory / "note.sln",
    )
    for path, age_seconds in ((stale_path, 3600), (active_path, 0), (foreign_path, 3600)):
        path.write_bytes(UTTERANCE_PCM)
        os.utime(path, (time.time() - age_seconds,) * 2)
    run_call(start_service(spool=spool_directory))
    assert set(spool_directory.iterdir()) == {active_path, foreign_path}
    active_path.unlink()


def test_spool_directory_must_be_private(start_service, tmp_path):
    directory = tmp_path / "new"
    assert run_call(start_service(spool=directory)).outcome == "accept"
    directory.chmod(0o755)
    with pytest.raises(UsageError, match="chmod o="):
        start_service(spool=directory)
