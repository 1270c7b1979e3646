"""Playback tests, which read the played time ranges from `HTMLMediaElement.played`."""

from itertools import pairwise

import pytest
from playwright.sync_api import expect

from voxskim import v1

PLAYED_RANGES_SCRIPT = """audio => Array.from(
  {length: audio.played.length}, (_, i) => [audio.played.start(i), audio.played.end(i)])"""


@pytest.fixture(scope="module")
def recording(find_shared_recording):
    return find_shared_recording("call1.wav")


@pytest.fixture
def audio(page, recording):
    page.goto(f"/{recording.name}")
    page.wait_for_selector("#wave canvas")
    return page.locator("#player audio")


def wait_for_played_ranges(audio):
    audio.page.wait_for_function("audio => audio.played.length", arg=audio.element_handle())
    expect(audio).to_have_js_property("paused", True)
    return [
        (start, end) for start, end in audio.evaluate(PLAYED_RANGES_SCRIPT) if end - start > 0.2
    ]


def compute_played_fraction(voice, played_ranges):
    overlaps = (
        min(end, turn.end_seconds) - max(start, turn.start_seconds)
        for turn in voice.turns
        for start, end in played_ranges
    )
    return sum(max(overlap, 0) for overlap in overlaps) / voice.speech_seconds


def test_clicking_turn_plays_that_turn(page, recording, audio):
    turn = recording.voices[1].turns[0]
    page.locator(".track").nth(1).locator("rect").first.click()
    [(start, end)] = wait_for_played_ranges(audio)
    assert start == pytest.approx(turn.start_seconds, abs=0.02)
    assert turn.end_seconds - 0.02 <= end < turn.end_seconds + 3


def test_solo_plays_one_voice_at_selected_speed(page, recording, audio):
    page.get_by_label("Speed").select_option("2")
    page.get_by_role("button", name=f"Only {recording.voices[1].party.display_name}").click()
    expect(audio).to_have_js_property("playbackRate", 2)
    played_ranges = wait_for_played_ranges(audio)
    assert compute_played_fraction(recording.voices[1], played_ranges) > 0.95
    assert (
        compute_played_fraction(recording.voices[0], played_ranges) < 0.5
    )  # under load, seeks happen late


def test_skip_silence_starts_at_first_turn(page, recording, audio):
    speech_start_seconds = recording.voices[0].turns[0].start_seconds
    assert speech_start_seconds > 1
    page.keyboard.press("s")
    page.keyboard.press("Space")
    page.wait_for_function(
        f"audio => audio.currentTime > {speech_start_seconds + 1}", arg=audio.element_handle()
    )
    page.keyboard.press("Space")
    assert wait_for_played_ranges(audio)[0][0] == pytest.approx(speech_start_seconds, abs=0.02)


def test_seeking_back_with_one_voice_crosses_gap(page, recording, audio):
    turns = recording.voices[1].turns
    previous, turn = max(
        pairwise(turns), key=lambda pair: pair[1].start_seconds - pair[0].end_seconds
    )
    page.keyboard.press("2")
    expect(audio).to_have_js_property("paused", False)
    time_after_seek = audio.evaluate(
        """(audio, time) => {
          audio.currentTime = time;
          document.querySelector("[data-command=seekBackward]").click();
          return audio.currentTime;
        }""",
        turn.start_seconds + 0.5,
    )
    assert time_after_seek < previous.end_seconds
    assert any(item.start_seconds - 0.02 <= time_after_seek < item.end_seconds for item in turns)


def test_keys_work_after_choosing_speed_and_controls_match_playback_after_back(page, audio):
    speed, skip_silence = page.get_by_label("Speed"), page.get_by_label("Skip silence")
    page.keyboard.press("v")
    page.keyboard.press("ArrowDown")
    expect(audio).to_have_js_property("playbackRate", 1.25)
    page.keyboard.press("s")
    expect(skip_silence).to_be_checked()
    page.keyboard.press("Space")
    expect(audio).to_have_js_property("paused", False)

    page.keyboard.press("Shift+S")
    page.wait_for_url("**/speakers")
    page.go_back()
    page.wait_for_selector("#wave canvas")
    expect(audio).to_have_js_property("playbackRate", 1)
    expect(speed).to_have_value("1")
    expect(skip_silence).not_to_be_checked()


def test_lanes_follow_waveform_zoom(page, recording, audio):
    page.keyboard.press("+")
    lane = page.locator(".track svg").first.element_handle()
    is_zoomed_script = f"lane => lane.viewBox.baseVal.width < {recording.duration_seconds / 2}"
    assert page.wait_for_function(is_zoomed_script, arg=lane).json_value()


def test_dragged_selection_enrolls_new_speaker(deployment, page, case_name):
    recording = deployment.find_recording(case_name, "call3.gsm")
    [voice] = (voice for voice in recording.voices if voice.state == voice.STATE_UNKNOWN)
    turn = max(voice.turns, key=lambda turn: turn.end_seconds - turn.start_seconds)
    page.goto(f"/{recording.name}")
    page.wait_for_selector("#wave canvas")
    box = page.locator("#wave").bounding_box()
    start, end = (
        box["x"] + box["width"] * time / recording.duration_seconds
        for time in (turn.start_seconds, turn.end_seconds)
    )
    page.mouse.move(start, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(end, box["y"] + 30, steps=8)
    page.mouse.up()
    page.get_by_placeholder("enrolled or new name").fill("Boris")
    page.get_by_role("button", name="Enroll from selection").click()
    expect(page.get_by_role("heading", name="Boris", exact=True)).to_be_visible()
    expect(page.locator(".calls .file")).to_contain_text(["call3.gsm"])
    request = v1.ListSamplesRequest(parent=page.url[page.url.index(case_name) :])
    [excerpt] = deployment.client.speakers.ListSamples(request).samples[0].excerpts
    assert excerpt.turn.start_seconds == pytest.approx(turn.start_seconds, abs=0.4)
    assert excerpt.turn.end_seconds == pytest.approx(turn.end_seconds, abs=0.4)
