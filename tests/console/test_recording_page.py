"""Corrections, fields and downloads on a recording's page, and the page of privilege marks."""

from tests.catalog.harness import RECORDING_1, SPEAKER_IT, read_sample_call
from tests.catalog.test_recording_content import upload_legs
from tests.console.http_client import CASE_PATH


def test_correction_sends_only_the_edited_fields(full, analyst):
    full.upload_recording("call1.wav", fields={"Cell": "<b>Tower</b>"}, path="march/call1.wav")
    page = analyst.get_page("/recordings/1")
    for text in ("Cell<b>Tower</b>", "march/call1.wav", "order W-1"):
        assert text in page.text
    assert "Nothing" in analyst.submit_form(page, "Correct this")["message"]
    analyst.submit_form(page, "Correct this", start_time="2026-03-09T08:30", tags="a\r\nb, c")
    recording = full.viewer.GetRecording(name=RECORDING_1)
    assert recording.corrected_fields == ["start_time", "tags"]
    assert recording.metadata.start_time.ToJsonString() == "2026-03-09T08:30:00Z"
    assert recording.metadata.tags == ["a", "b, c"]
    analyst.submit_form(page, "Correct this", 409, caller="1001")


def test_privileged_legs_download_only_from_their_flagged_links(full, supervisor):
    legs = [read_sample_call("call1.wav", leg) for leg in ("in", "out")]
    full.mark_privileged(recording=upload_legs(full, *legs).recording)
    assert supervisor.get(f"{CASE_PATH}/recordings/6/original").status_code == 400
    links = supervisor.get_page("/recordings/6").list_attribute_values("href")
    downloads = [supervisor.get(link) for link in links if "/original" in link]
    assert [download.content for download in downloads] == legs
    assert "privileged-x-out.wav" in downloads[1].headers["content-disposition"]


def test_marks_report_their_count_and_only_supervisors_list_them(full, analyst, supervisor):
    page = analyst.get_page("/recordings/1")
    response = analyst.submit_form(page, "Withhold this", phone="020 7946 0001")
    assert "withholds 1 recording " in response["message"]
    page = analyst.get_page("/privilege")
    assert "+442079460001" not in page.text
    response = analyst.submit_form(page, "Mark a speaker", speaker=SPEAKER_IT)
    assert "withholds 2 recordings" in response["message"]
    page = supervisor.get_page("/privilege")
    assert "+442079460001" in page.text
    supervisor.submit_form(page, "Remove this mark")
    assert full.search_recording_ids() == [1, 3, 4]
