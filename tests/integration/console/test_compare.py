from playwright.sync_api import expect

from voxskim.sample import SAMPLE


def test_files_stay_attached_after_an_error_and_report_is_downloaded(page):
    page.goto("/")
    page.get_by_role("link", name="Compare two voices").click()
    page.wait_for_url("**/compare")  # also waits for the scripts, which submit the form
    known_paths = sorted(SAMPLE.glob("speakers/core-en/*"))
    page.get_by_label("Recordings of the known person").set_input_files(known_paths)
    page.get_by_label("Questioned recordings").set_input_files(SAMPLE / "probes/core-en.wav")
    page.get_by_label("Engine").select_option("classic")
    page.get_by_label("Number of the known voice").fill("9")
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator("main .form-error")).to_contain_text("There is no known voice 9")

    page.get_by_label("Number of the known voice").clear()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator("article")).to_contain_text("taken for the known person")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    assert "taken for the known person" in download.value.path().read_text()
