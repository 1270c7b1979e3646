"""Correcting turns on the waveform, with the mouse and with the keyboard."""

import pytest
from playwright.sync_api import expect


def test_selection_is_assigned_by_mouse_and_removed_by_keyboard(deployment, page, case_name):
    recording = deployment.find_recording(case_name, "call1.wav")
    first_voice, second_voice = recording.voices
    turn = max(second_voice.turns, key=lambda turn: turn.end_seconds - turn.start_seconds)
    page.goto(f"/{recording.name}")
    page.wait_for_selector("#wave canvas")
    box = page.locator("#wave").bounding_box()
    start_x, end_x = (
        box["x"] + box["width"] * seconds / recording.duration_seconds
        for seconds in (turn.start_seconds, turn.end_seconds)
    )
    page.mouse.move(start_x, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(end_x, box["y"] + 30, steps=8)
    page.mouse.up()
    page.get_by_label("The selection is").select_option("new")
    page.get_by_role("button", name="Correct turns").click()
    expect(page.locator(".track")).to_have_count(3)
    expect(page.locator("#turn-selection")).to_be_hidden()
    expect(page.locator(".voice .label").last).to_contain_text(second_voice.party.display_name)
    [new_turn] = deployment.find_recording(case_name, "call1.wav").voices[-1].turns
    assert new_turn.start_seconds == pytest.approx(turn.start_seconds, abs=0.4)
    assert new_turn.end_seconds == pytest.approx(turn.end_seconds, abs=0.4)

    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".track")).to_have_count(2)
    expect(page.locator(".voice .label").last).to_contain_text(second_voice.party.display_name)

    # Select from 15 s to the end, choose the last option, "No speech", and submit.
    page.goto(f"/{recording.name}?t=15")
    expect(page.locator("#time")).to_have_text("0:15")
    for key in ("[", "a", "End", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#toast")).to_contain_text("marked as no speech")
    voices = deployment.find_recording(case_name, "call1.wav").voices
    assert voices[0].name == first_voice.name
    assert max(turn.end_seconds for voice in voices for turn in voice.turns) <= 15.01
    deployment.client.wait(case_name)
