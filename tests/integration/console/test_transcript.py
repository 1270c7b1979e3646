"""The transcript beside the waveform, with scripted words."""

import re

import pytest
from playwright.sync_api import expect
from tests.catalog.scripted_transcripts import run_scripted_transcription

from voxskim import v1
from voxskim.client.case import CaseClient
from voxskim.formats.messages import parse_resource_id

SCRIPT = [
    "Bring the ~money to the old harbour tonight. Nobody else may know about the money.",
    "Le café de l'hôtel ferme à minuit.",
]


def test_words_follow_playback_and_are_corrected_from_the_keyboard(deployment, case_name, page):
    recording = deployment.find_recording(case_name, "call1.wav")
    deployment.client.transcripts.TranscribeRecordings(
        v1.TranscribeRecordingsRequest(parent=case_name, names=[recording.name])
    )
    run_scripted_transcription(
        deployment.server.catalog, {parse_resource_id(recording.name): SCRIPT}
    )
    page.goto(f"/{recording.name}?says=money")
    transcript, audio = page.locator("#transcript"), page.locator("#player audio")
    expect(transcript).to_contain_text("machine text")
    expect(transcript.locator(".word.hit")).to_have_text(["money", "money."])
    expect(transcript.locator(".word.doubtful")).to_have_text(["money"])

    word = transcript.get_by_text("café")
    word.click()
    page.wait_for_function("audio => audio.played.length", arg=audio.element_handle())
    played_from = audio.evaluate("audio => audio.played.start(0)")
    assert played_from == pytest.approx(float(word.get_attribute("data-start")), abs=0.15)
    page.keyboard.press("Space")
    expect(audio).to_have_js_property("paused", True)
    page.locator(".track").first.locator("rect").first.click()
    expect(transcript.locator(".segment").nth(1).locator("[aria-current]")).to_be_visible()

    for key in ["d", *["ArrowRight"] * 3, "Shift+ArrowRight", "e"]:
        page.keyboard.press(key)
    expect(transcript.get_by_label("Corrected text")).to_have_value("old harbour")
    page.keyboard.type("new pier")
    page.keyboard.press("Enter")
    corrected = transcript.locator(".word.corrected")
    expect(corrected).to_have_text("new pier")
    expect(corrected).to_have_attribute("title", re.compile("Corrected by .* Before: old harbour"))
    expect(corrected).to_be_focused()
    expect(page.locator("#word-editor")).to_be_hidden()

    page.keyboard.press("e")
    page.keyboard.type("north pier")
    case = CaseClient(deployment.client, case_name.removeprefix("cases/"))
    etag = case.get_transcript(recording.name).etag
    case.correct_words(recording.name, recording.voices[0].name, range(1), "Take", etag)
    page.keyboard.press("Enter")  # refused, because of the concurrent correction
    expect(corrected).to_have_text(["Take", "new pier"])
    expect(transcript.get_by_label("Corrected text")).to_have_value("north pier")
    transcript.get_by_role("button", name="Correct", exact=True).click()
    page.keyboard.press("Enter")
    expect(corrected).to_have_text(["Take", "north pier"])
