"""A bundle opened from file://, and the console's dialog that downloads one."""

import io
from contextlib import closing
from zipfile import ZipFile

from playwright.sync_api import expect
from tests.catalog.bundles import Bundle, create_redaction
from tests.catalog.harness import CASE_NAME, HarnessFactory, read_sample_call


def wait_for_playback(page, min_seconds):
    """Return the time at which playback began, once it has passed `min_seconds`."""
    page.wait_for_function(
        "(minSeconds) => document.querySelector('audio').currentTime > minSeconds", arg=min_seconds
    )
    return page.evaluate("() => document.querySelector('audio').played.start(0)")


def test_bundle_plays_offline(browser, tmp_path_factory, tmp_path):
    with closing(HarnessFactory(tmp_path_factory)) as factory:
        harness = factory.create_harness()
        harness.create_case()
        harness.upload_recording("call #3.gsm", content=read_sample_call("call3.gsm"))
        recording_name = harness.upload_recording("call1.wav").recording
        harness.run_pending_jobs()
        create_redaction(harness.analyst, recording_name, 1, 2)
        ZipFile(io.BytesIO(harness.viewer.ExportBundle(parent=CASE_NAME))).extractall(tmp_path)

    with browser.new_context(offline=True) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto((tmp_path / "index.html").as_uri())
        rows = page.locator("#recordings tbody tr:visible")
        expect(rows).to_have_count(2)
        expect(page.locator("#withholding-log")).to_contain_text("Medical")
        page.get_by_label("Filter the recordings").fill("GSM")
        expect(rows).to_have_count(1)
        rows.get_by_text("Play", exact=True).click()
        assert wait_for_playback(page, 0.1) < 0.1

        page.get_by_label("Filter the recordings").fill("redacted")
        page.get_by_role("link", name="call1.wav").click()
        page.wait_for_url("**/recording.html")
        last_turn = page.locator("a[data-play]").last
        start_seconds = float(last_turn.get_attribute("href").partition("#t=")[2])
        last_turn.click()
        assert abs(wait_for_playback(page, start_seconds + 0.1) - start_seconds) < 0.1
        assert not errors


def test_bundle_dialog_follows_a_search_that_changes_after_its_options(page, deployment):
    case_name = deployment.create_empty_case()
    for file_name in ("first.wav", "second.wav"):
        deployment.client.upload_recording(case_name, file_name.encode(), {"file": file_name})
    page.goto(f"/{case_name}/recordings")
    page.get_by_role("button", name="Bundle…").click()
    page.get_by_label("Include notes").check()
    page.keyboard.press("Escape")
    page.locator("#search [name=text]").fill("second")
    page.get_by_role("button", name="Search", exact=True).click()
    expect(page.locator("#bundle")).to_contain_text("of 1 recording,")
    page.get_by_role("button", name="Bundle…").click()
    with page.expect_download() as download:
        page.locator("#bundle").get_by_role("button", name="Download").click()
    assert Bundle(download.value.path().read_bytes()).recording_ids == [2]
