"""Browser tests of uploading, searching, promoting and reviewing."""

import re
import shutil

from playwright.sync_api import expect
from tests.integration.console.browser_helpers import drop_paths, get_button

from voxskim import v1
from voxskim.sample import SAMPLE


def test_dropped_directory_and_manifest_become_labelled_recordings(deployment, page, tmp_path):
    directory = tmp_path / "march"
    directory.mkdir()
    for call in "call1.wav", "call3.gsm":
        shutil.copy(SAMPLE / "calls" / call, directory)
    (directory / "broken.wav").write_text("not audio")
    (directory / "empty.wav").touch()
    (directory / "notes.txt").write_text("not audio")
    page.goto(f"/{deployment.create_empty_case()}/recordings")
    drop_paths(page, directory, SAMPLE / "calls.csv")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("4 files to add. calls.csv describes 2 of them.")
    get_button(dialog, "Add").click()
    expect(dialog).to_contain_text("2 added")
    expect(dialog).to_contain_text("2 failed")
    expect(dialog).to_contain_text("broken.wav: ")
    expect(dialog).to_contain_text("empty.wav: the file is empty")
    assert dialog.get_by_role("progressbar").evaluate("bar => bar.position") == 1
    get_button(dialog, "Close").click()

    row = page.get_by_role("row").filter(has_text="call1.wav")
    expect(row.locator(".lane")).to_have_count(2)
    expect(row).to_contain_text("2026-03-02 09:15")
    expect(page.get_by_role("row").filter(has_text="broken.wav")).to_contain_text("failed")


def test_search_filters_are_stored_in_url(page, case_name):
    page.goto(f"/{case_name}/recordings")
    for index, name in enumerate(["core-en", "core-fr"]):
        page.get_by_role("combobox", name="With all of").nth(index).select_option(label=name)
    get_button(page, "Search").click()
    page.wait_for_url("**/recordings?with=*")  # also waits for the scripts to load
    expect(page.locator(".calls .file")).to_have_text(["call5.gsm", "call1.wav"])
    page.get_by_label("From").fill("2026-03-01")
    page.get_by_label("To", exact=True).fill("2026-03-02")
    get_button(page, "Search").click()
    page.wait_for_url(re.compile(r"\?(with=speaker-\d&){2}from=2026-03-01&to=2026-03-02$"))
    page.reload()
    expect(page.locator(".calls .file")).to_have_text(["call1.wav"])
    expect(page.get_by_label("From")).to_have_value("2026-03-01")

    page.goto(f"/{case_name}/recordings")
    page.get_by_text("More conditions").click()
    page.get_by_label("With the voice in a clip").set_input_files(SAMPLE / "probes/core-ru.wav")
    get_button(page, "Search").click()
    expect(page.locator(".calls .file").first).to_have_text(re.compile("call[23]"))
    expect(page.locator("b.llr").first).to_contain_text("clip +")


def test_promoting_unknown_relabels_existing_recordings(deployment, page, case_name):
    unknown = deployment.client.unknowns.ListUnknowns(
        v1.ListUnknownsRequest(parent=case_name)
    ).unknowns[0]
    page.goto(f"/{case_name}/unknowns")
    get_button(page, f"Promote {unknown.display_name}").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("checkbox").last.uncheck()
    dialog.get_by_label("Name").fill("core-en")
    get_button(dialog, "Promote").click()
    expect(dialog.get_by_role("alert")).to_contain_text("core-en")
    dialog.get_by_label("Name").fill("<b>Boris</b>")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text(f"{unknown.display_name} is now <b>Boris</b>")

    page.get_by_role("link", name="Recordings", exact=True).click()
    rows = page.get_by_role("row").filter(has_text="<b>Boris</b>")
    expect(rows.locator(".file")).to_have_text(["call3.gsm", "call2.mp3"])
    for state in "confirmed", "proposed":
        expect(page.get_by_title(f"<b>Boris</b>: {state}")).to_be_visible()


def test_confirming_restyles_label_without_stopping_playback(deployment, page, case_name):
    page.goto(f"/{deployment.find_recording(case_name, 'call1.wav').name}")
    label = page.locator(".voice .label", has_text="core-en")
    expect(label).to_have_css("border-top-style", "dashed")
    get_button(page, "Play").click()
    get_button(page, "Confirm as core-en").click()
    expect(label).to_have_css("border-top-style", "solid")
    expect(page.locator(".track .confirmed")).to_have_css("mask-image", "none")
    expect(page.locator("#player audio")).to_have_js_property("paused", False)

    page.locator(".voice", has_text=f"Confirmed by {deployment.principal}").get_by_text(
        "Report"
    ).click()
    page.emulate_media(media="print")
    expect(page.get_by_role("article")).to_contain_text(f"Confirmed by {deployment.principal}")
    expect(page.get_by_role("banner")).to_be_hidden()


def test_review_queue_is_keyboard_operable(deployment, page, case_name):
    request = v1.ListReviewQueueRequest(parent=case_name)
    voices = [item.voice for item in deployment.client.review.ListReviewQueue(request).items]

    def press_key(key, expected_index):
        page.keyboard.press(key)
        expect(page.locator("#current")).to_have_attribute(
            "data-voice", voices[expected_index].name
        )
        expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")

    page.goto(f"/{case_name}")
    page.keyboard.press("Shift+Q")
    page.wait_for_url("**/review")
    press_key("e", 0)
    expect(page.locator("#clips")).to_have_js_property("paused", False)
    press_key("c", 1)
    expect(page.locator("#clips")).to_have_attribute("src", re.compile(f"/{voices[1].recording}/"))
    press_key("x", 2)
    press_key("u", 1)
    press_key("j", 2)
    press_key("1", 3)
    press_key("s", 3)
    page.keyboard.press("End")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    press_key("Enter", 4)
    press_key("k", 1)

    updated_voices = [
        deployment.client.review.GetVoice(v1.GetVoiceRequest(name=voice.name))
        for voice in voices[:5]
    ]
    assert [voice.state == voice.STATE_CONFIRMED for voice in updated_voices] == [
        True,
        False,
        True,
        True,
        False,
    ]
    assert [a.party == b.party for a, b in zip(updated_voices[:3], voices, strict=False)] == [
        True,
        True,
        False,
    ]
    assert updated_voices[3].party.display_name == "core-it"
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Confirm as")


def test_double_click_confirms_one_label_and_space_plays(deployment, page, case_name):
    page.goto(f"/{case_name}/review")
    page.get_by_role("checkbox", name="Play the next voice").uncheck()
    confirm = page.get_by_role("button", name="Confirm as")
    confirm.click()
    expect(page.locator("#toast")).to_contain_text("Confirmed")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    confirm.dispatch_event("click", {"detail": 2})  # the second click of a slow double click
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    page.get_by_role("button", name="Play the enrolled sample").first.click()
    page.keyboard.press("Space")
    expect(get_button(page, "Play this voice")).to_have_attribute("aria-pressed", "true")
    assert (
        deployment.client.search.GetOverview(v1.GetOverviewRequest(name=case_name)).confirmed_count
        == 1
    )


def test_analyst_demoted_to_viewer_is_denied(deployment, page, case_name):
    page.goto(f"/{deployment.find_recording(case_name, 'call1.wav').name}")
    deployment.set_role(case_name, deployment.principal, "viewer")
    get_button(page, "Confirm as core-en").click()
    expect(page.locator("#toast")).to_contain_text("This takes the role of analyst")
    page.reload()
    expect(page.locator(".voice .label.proposed")).to_have_count(2)
    expect(get_button(page, "Confirm as core-en")).to_have_count(0)


def test_speaker_is_enrolled_from_selected_files(deployment, page, case_name):
    page.goto(f"/{case_name}/speakers")
    page.keyboard.press("a")
    page.keyboard.type("Boris\n")
    page.wait_for_url("**/speakers/*")
    get_button(page, "Add samples").click()
    page.get_by_label("Or choose files").set_input_files(SAMPLE / "probes/core-ru.wav")
    get_button(page, "Add").click()
    expect(page.locator(".calls .file")).to_contain_text(["call3.gsm", "call2.mp3"])
