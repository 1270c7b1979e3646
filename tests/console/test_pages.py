import csv
import io
import json
from unittest import mock

import pytest
from tests.builders import make_silence, make_speech, write_audio
from tests.catalog.harness import CASE_NAME, make_authority, make_march_datetime
from tests.console.http_client import CASE_PATH, ConsoleTestClient, ParsedPage

from voxskim.client.case import CaseClient
from voxskim.sample import SAMPLE
from voxskim.workers.dispatch import LocalWorkers

MARKUP = "<img src=x onerror=alert(1)>'\"&{{7*7}}"


def crawl_pages(client):
    """Follow links from /, and return one page for each URL pattern. Each must return 200."""
    pages, pending_urls = {}, ["/"]
    while pending_urls:
        url = pending_urls.pop()
        url_pattern = "".join(
            character for character in url.split("?")[0] if not character.isdigit()
        )
        if url_pattern not in pages and not url_pattern.endswith(("/original", "/export")):
            pages[url_pattern] = client.get_page(url)
            pending_urls += [
                link
                for link in pages[url_pattern].list_attribute_values("href")
                if link.startswith("/cases")
            ]
    return pages


@pytest.mark.parametrize(
    ("role", "expected_count"),
    [("viewer", 12), ("analyst", 13), ("supervisor", 15), ("auditor", 4)],
)
def test_every_link_shown_to_role_opens(full, role, expected_count):
    assert (
        len(crawl_pages(ConsoleTestClient.sign_in_with_link(full.channel, role))) == expected_count
    )


def test_unlabelled_voice_has_page_and_report(full, analyst, tmp_path):
    full.upload_recording(
        "short.wav",
        content=write_audio(tmp_path / "a.wav", make_speech("core-en", 0.7)).read_bytes(),
    )
    full.upload_recording(
        "silent.wav", content=write_audio(tmp_path / "b.wav", make_silence(3)).read_bytes()
    )
    full.run_pending_jobs()
    assert "No speech was found" in analyst.get_page("/recordings", text="silent").text
    for file, expected_text in (
        ("call2", "No enrolled speaker is proposed"),
        ("short", "too little speech"),
    ):
        [recording] = full.viewer.SearchRecordings(
            parent=CASE_NAME, query={"text": file}
        ).recordings
        assert expected_text in analyst.get_page(f"/{recording.name}").text
        assert (
            "Not labelled as any" in analyst.get_page(f"/{recording.voices[-1].name}/report").text
        )


def test_speaker_page_shows_sample_warnings(full, analyst):
    assert "This file" not in analyst.get_page("/speakers/1").text
    samples = full.viewer.ListSamples(parent=f"{CASE_NAME}/speakers/1").samples
    samples[0].warnings.append("has a second voice")
    with mock.patch.object(CaseClient, "list_samples", return_value=samples):
        assert analyst.get_page("/speakers/1").text.count("This file has a second voice") == 1


def test_empty_case_shows_next_steps(empty):
    pages = crawl_pages(ConsoleTestClient.sign_in_with_link(empty.channel, "analyst"))
    assert "Drop files or a folder" in pages[f"{CASE_PATH}/recordings"].text
    assert "Enroll a speaker from files" in pages[f"{CASE_PATH}/speakers"].text
    assert "The inbox is empty" in pages[f"{CASE_PATH}/unknowns"].text
    assert "No label is waiting" in pages[f"{CASE_PATH}/review"].text


def test_markup_in_names_tags_and_notes_is_escaped(full, supervisor):
    full.upload_recording("call1.wav", tags=[MARKUP], caller=MARKUP)
    full.upload_recording(f"{MARKUP}.wav", content=b"not audio")
    full.run_pending_jobs()
    for speaker_id in 1, 2, 3:
        supervisor.submit_form(
            supervisor.get_page(f"/speakers/{speaker_id}"), "Edit", name=f"{MARKUP}{speaker_id}"
        )
    supervisor.submit_form(supervisor.get_page("/recordings/1"), "Save note", text=MARKUP)
    supervisor.submit_form(supervisor.get_page(), "Purpose", purpose=MARKUP)
    pages = [*crawl_pages(supervisor).values(), supervisor.get_page("/recordings", text=MARKUP)]
    for page in pages:
        assert not page.list_attribute_values("onerror")
        assert not page.list_attribute_values("style")
        assert all(
            isinstance(json.loads(clips), str | list)
            for clips in page.list_attribute_values("data-clips")
        )
    assert supervisor.get_page("/recordings/1").text.count(MARKUP) >= 5


@pytest.mark.parametrize(
    ("parameters", "expected_calls"),
    [
        ({}, "54321"),
        ({"with": ["speaker-1", "speaker-2"], "order": "oldest"}, "15"),
        ({"with": ["speaker-1", "speaker-2"], "from": "2026-03-02", "to": "2026-03-05"}, "5"),
        ({"with": "speaker-1", "without": "speaker-2"}, "3"),
        ({"any": ["speaker-2", "speaker-3"], "without": "speaker-1"}, "42"),
        ({"with": "speaker-1", "has_unknown": "1"}, "3"),
        ({"phone": "+44 20 7946 0002"}, "2"),
        ({"text": "CALL4"}, "4"),
        ({"review": "confirmed"}, ""),
        ({"listened": "no", "min_llr": "-1", "min_turn": "0.5", "state": "labelled"}, "54321"),
    ],
)
def test_query_parameters_filter_recordings(analyst, parameters, expected_calls):
    assert "".join(analyst.get_page("/recordings", **parameters).call_numbers) == expected_calls


def test_search_supports_export_and_clip(analyst):
    page = analyst.get_page("/recordings", **{"with": "speaker-3"})
    link = next(link for link in page.list_attribute_values("href") if "format=csv" in link)
    rows = csv.DictReader(io.StringIO(analyst.get(link).text))
    assert {row["file"] for row in rows} == {"call2.mp3", "call5.gsm"}

    clip = {"clip": ("clip.wav", (SAMPLE / "probes/core-ru.wav").read_bytes())}
    results = ParsedPage(
        analyst.post(f"{CASE_PATH}/recordings", files=clip, headers=analyst.get_csrf_headers())
    )
    assert set(results.call_numbers[:2]) == {"2", "3"}


@pytest.mark.parametrize(
    ("url", "expected_status", "expected_text"),
    [
        ("/recordings?from=soon", 400, "A date cannot be used"),
        ("/recordings?from=2026-03-05&to=2026-03-01", 400, "before it starts"),
        ("/recordings?min_llr=nan", 400, "not a number"),
        ("/recordings?order=sideways", 400, "not a choice"),
        ("/recordings?with=nobody", 400, "Nothing was searched"),
        ("/recordings?page=x", 400, "Nothing was searched"),
        ("/recordings?attached=1", 400, "Choose it again"),
        ("/unknowns?page=x", 400, "Go back"),
        ("/recordings/99", 404, "Not found"),
        ("/nothing", 404, "no page at this address"),
        ("/cases/other", 404, "no role in it"),
        ("/audit", 403, "An administrator grants roles"),
    ],
)
def test_invalid_url_shows_error_cause(analyst, url, expected_status, expected_text):
    assert expected_text in analyst.get_page(url, expected_status).text


def test_catalog_outage_returns_503(full, analyst):
    full._server.stop()
    assert "cannot be reached" in analyst.get_page("", 503).text


def test_recording_is_playable_during_scoring_outage(full, analyst):
    with mock.patch.object(LocalWorkers, "score_voices", side_effect=ConnectionError):
        page = analyst.get_page("/recordings/1")
        analyst.get_page("/voices/1/report", 503)
    assert "Scoring is down" in page.text
    assert page.list_attribute_values("data-audio")


def test_held_and_failed_recordings_show_reason_and_action(full):
    full.create_case(
        "narrow", authority=make_authority(period={"start_time": make_march_datetime(2)})
    )
    full.upload_recording("call1.wav", "cases/narrow", start_time=make_march_datetime(1))
    full.upload_recording(
        "broken.wav", "cases/narrow", content=b"not audio", start_time=make_march_datetime(3)
    )
    full.run_pending_jobs()
    client = ConsoleTestClient.sign_in_with_link(full.channel, "supervisor")
    overview = client.get_page("/cases/narrow").text
    for recording in full.supervisor.SearchRecordings(parent="cases/narrow").recordings:
        assert recording.reason in overview
    assert "1 held and 1 failed" in client.get_page("/cases/narrow/recordings?has_unknown=1").text

    client.submit_form(client.get_page("/cases/narrow/recordings/2"), "Try again")
    client.submit_form(
        client.get_page("/cases/narrow/recordings/1"), "Release", justification="Order 9"
    )
    assert "Recordings to go: 2" in client.get_page("/cases/narrow").text
    assert client.get("/cases/narrow/progress").json() == {"idle": False, "pending": 2}


def test_report_shows_label_provenance(full, analyst):
    voice = full.find_voice(1, "core-en")
    url = f"/{voice.name}/report"
    assert "Nobody has confirmed it" in analyst.get_page(url).text
    full.review_label(voice, "CONFIRM", voice.party.name)
    report, provenance = analyst.get_page(url).text, full.viewer.GetProvenance(name=voice.name)
    setup = provenance.setup
    digests = (
        provenance.recording.sha256,
        provenance.model_sha256,
        setup.engine_digest,
        setup.fitted_sha256,
    )
    for expected_text in (
        *digests,
        f"LLR {voice.llr:+.1f}",
        "Confirmed by analyst",
        "It is not proof",
    ):
        assert expected_text
        assert expected_text in report


def test_enrolled_voice_is_not_evidence_for_itself(full, analyst):
    voice = full.find_voice(1, "core-en")
    full.review_label(voice, "CONFIRM", voice.party.name, add_to_model=True)
    full.run_pending_jobs()
    assert "its score is no evidence" in analyst.get_page("/recordings/1").text
    assert "None from the score" in analyst.get_page(f"/{voice.name}/report").text
    parameters = {"beside": voice.recording}
    clips = analyst.get(f"/{voice.party.name}/excerpts", params=parameters).json()
    assert clips
    assert not any(f"{voice.recording}/" in clip for clip in clips)


def test_audit_trail_records_user_and_purpose_per_case(full, analyst, supervisor):
    full.create_case("other")
    analyst.submit_form(analyst.get_page(), "Purpose", purpose="Bail hearing, café")
    analyst.get_page("/recordings/2")
    analyst.get_page("/cases/other")
    read_entries = [entry for entry in full.list_audit_entries() if entry.action == "GetRecording"]
    assert (read_entries[-1].principal, read_entries[-1].purpose) == (
        "analyst",
        "Bail hearing, café",
    )
    assert not any(entry.purpose for entry in full.list_audit_entries("cases/other"))
    assert "Bail hearing" in supervisor.get_page("/audit", who="analyst", what="recordings/2").text
    assert "is intact" in supervisor.get_page("/audit/verification").text
    assert "does not verify" in supervisor.get_page("/audit/verification", known="0" * 64).text


def test_required_purpose_is_prompted_for(harness_factory, templates):
    client = ConsoleTestClient.sign_in_with_link(
        harness_factory.create_harness(templates.empty, require_purpose=True).channel, "viewer"
    )
    client.submit_form(client.get_page("", 403), "Continue", purpose="Disclosure")
    assert "Purpose: Disclosure" in client.get_page().text


def test_closed_or_erased_case_shows_only_permitted_actions(full, analyst, supervisor):
    full.supervisor.CloseCase(name=CASE_NAME)
    assert "closed" in analyst.get_page("", 409).text
    assert not any("Confirm" in form.text for form in supervisor.get_page("/recordings/1").forms)
    erased = full.supervisor.EraseCase(name=CASE_NAME)
    assert f"/{erased.name}" in supervisor.get_page("/", erased=1).list_attribute_values("href")
    assert "EraseCase" in supervisor.get_page(f"/{erased.name}").text
