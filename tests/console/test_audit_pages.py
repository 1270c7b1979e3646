"""The audit page's filters, and the export of a signed trail."""

from tests.catalog.harness import CASE_NAME, SPEAKER_EN
from tests.console.http_client import ConsoleTestClient

from voxskim.formats.audit_trail import verify_export


def test_trail_is_filtered_by_name_action_and_changes(full, supervisor):
    full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_EN)

    def list_actions(**filters):
        text = supervisor.get_page("/audit", **filters).text
        return [
            name for name in ("UploadRecording", "GetRecording", "ReviewLabels") if name in text
        ]

    assert list_actions(what="call1.wav") == ["UploadRecording", "GetRecording", "ReviewLabels"]
    assert list_actions(what="call1.wav", changes=1) == ["UploadRecording", "ReviewLabels"]
    assert list_actions(what="core-en", action="ReviewLabels") == ["ReviewLabels"]
    page = supervisor.get_page("/audit", 400, what="Zed")
    assert "No speaker or recording is named" in page.text
    assert "Zed" in page.list_attribute_values("value")


def test_downloaded_trail_verifies_with_displayed_key(harness_factory):
    harness = harness_factory.create_harness(audit_keys=["k" * 32])
    harness.create_case()
    auditor = ConsoleTestClient.sign_in_with_link(harness.channel, "auditor")
    public_key = harness.catalog.resources.audit_keys.public_keys[0]
    assert public_key in auditor.get_page("/audit/verification").text
    lines = auditor.get(f"/{CASE_NAME}/audit/export").content.splitlines()
    _, result = verify_export(lines, public_key)
    assert (result.problem, result.entry_count) == ("", len(lines) - 1)
