"""Browser tests of the upload dialog."""

import zipfile

from playwright.sync_api import expect
from tests.integration.console.browser_helpers import block_requests, drop_paths, get_button

from voxskim.client.case import CaseClient
from voxskim.sample import SAMPLE

CALL_CONTENT = (SAMPLE / "probes/core-en.wav").read_bytes()


def choose_files(page, contents):
    files = [{"name": name, "mimeType": "", "buffer": data} for name, data in contents.items()]
    page.locator("#upload [type=file]").set_input_files(files)


def test_date_order_does_not_carry_over_to_next_upload(deployment, page):
    page.goto(f"/{deployment.create_empty_case()}/recordings")
    dialog = page.get_by_role("dialog")
    choose_files(page, {"a.wav": CALL_CONTENT, "a.csv": b"file,date\na.wav,01/02/2026 10:00"})
    expect(dialog).to_contain_text("can mean")
    dialog.get_by_label("Date order").select_option("dmy")
    dialog.get_by_role("button", name="Add", exact=True).click()
    expect(dialog).to_contain_text("1 added")

    choose_files(page, {"b.wav": CALL_CONTENT, "b.csv": b"file,date\nb.wav,03/04/2026 10:00"})
    expect(dialog).to_contain_text("can mean")
    expect(dialog.get_by_label("Date order")).to_have_value("")


def test_archive_and_legs_become_one_recording_each(deployment, page, tmp_path):
    with zipfile.ZipFile(tmp_path / "calls.zip", "w") as archive:
        archive.write(SAMPLE / "probes/core-fr.wav", "march/zipped.wav")
    case_name = deployment.create_empty_case()
    page.goto(f"/{case_name}/recordings")
    choose_files(
        page,
        {
            "calls.zip": (tmp_path / "calls.zip").read_bytes(),
            "call-in.wav": CALL_CONTENT,
            "call-out.wav": (SAMPLE / "probes/core-ru.wav").read_bytes(),
            "log.csv": b"file,caller\nzipped,201\ncall,202",
        },
    )
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("1 file and 1 archive to add")
    dialog.get_by_role("button", name="Add", exact=True).click()
    expect(dialog).to_contain_text("2 files: 2 added")
    assert deployment.find_recording(case_name, "zipped").metadata.caller == "201"
    call = deployment.find_recording(case_name, "call-in")
    assert (call.metadata.caller, call.second_leg.file) == ("202", "call-out.wav")


def test_drop_during_upload_is_added_too(deployment, page):
    page.goto(f"/{deployment.create_empty_case()}/recordings")
    dialog = page.get_by_role("dialog")
    with block_requests(page, "**/recordings?id=*"):
        for count, file_name in enumerate(["core-en.wav", "core-fr.wav"], 1):
            drop_paths(page, SAMPLE / "probes" / file_name)
            expect(dialog).to_contain_text("1 file to add")
            get_button(dialog, "Add").click()
            expect(dialog).to_contain_text(f"Sent 0 of {count} file")
    expect(dialog).to_contain_text("2 files: 2 added")


def test_unreadable_sample_is_reported_as_failed(deployment, page):
    case = CaseClient(deployment.client, deployment.create_empty_case().removeprefix("cases/"))
    page.goto(f"/{case.create_speaker('Boris').name}")
    choose_files(page, {"broken.wav": b"not audio"})
    dialog = page.get_by_role("dialog")
    get_button(dialog, "Add").click()
    expect(dialog).to_contain_text("1 file: 1 failed")
    expect(dialog).to_contain_text("broken.wav: ")
