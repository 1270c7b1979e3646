"""The list of changes, and the warning on merging two people of one call."""

from playwright.sync_api import expect
from tests.integration.console.browser_helpers import get_button, wait_until_idle

from voxskim.formats.messages import parse_resource_id


def test_shared_call_warns_before_merge_and_changes_name_each_decision(deployment, page, case_name):
    recording = deployment.find_recording(case_name, "call3.gsm")
    page.goto(f"/{recording.name}")
    get_button(page, "Reject core-en").click()
    expect(page.locator("#toast")).to_contain_text("Rejected")
    deployment.client.wait(case_name)
    source, target = (voice.party for voice in deployment.find_recording(case_name, "call3").voices)

    page.goto(f"/{source.name}")
    get_button(page, f"Merge {source.display_name}").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("spinbutton").fill(str(parse_resource_id(target.name)))
    get_button(dialog, "Merge").click()
    expect(dialog.get_by_role("alert")).to_contain_text("call3.gsm")
    wait_until_idle(page)
    assert deployment.find_recording(case_name, "call3").voices[0].party == source
    dialog.get_by_label("Merge them anyway").check()
    get_button(dialog, "Merge").click()
    page.wait_for_url(f"**/{target.name}")

    page.get_by_role("link", name="Changes").click()
    rows = page.locator(".changes tbody tr")
    expect(rows).to_contain_text(
        [
            f"Merged {source.display_name} into {target.display_name}",
            "Rejected core-en in call3.gsm",
        ]
    )
    expect(rows.last.get_by_role("link")).to_have_text(["core-en", "call3.gsm"])
    rows.last.get_by_role("link", name="call3.gsm").click()
    page.wait_for_url(f"**/{recording.name}")
