"""Possible matches, alerts, ignoring and the printed report."""

from tests.catalog.fitted_overrides import weaken_scores
from tests.catalog.harness import CASE_NAME, SPEAKER_EN, make_authority


def test_possible_match_is_confirmed_from_its_queue(full, analyst):
    weaken_scores(full)
    assert "Possible matches: 8" in analyst.get_page("/review").text
    page = analyst.get_page("/review", possible=1, speaker=1)
    assert "be core-en?" in page.text
    analyst.submit_form(page, "Confirm as core-en")
    assert len(full.search_recording_ids(all_of=[SPEAKER_EN])) == 1


def test_speaker_alerts_are_turned_on_shown_and_turned_off(full, analyst, sample):
    analyst.submit_form(analyst.get_page("/speakers/1"), "Alert on new calls")
    full.upload_recording("new.wav", content=(sample / "probes/core-en.wav").read_bytes())
    full.run_pending_jobs()
    for path in ("", "/alerts"):
        assert "core-en is labelled new.wav" in analyst.get_page(path).text
    analyst.submit_form(analyst.get_page("/speakers/1"), "Stop alerts")
    assert not full.viewer.GetSpeaker(name=SPEAKER_EN).watched


def test_bulk_ignore_can_be_undone(full, analyst):
    headers = analyst.get_csrf_headers()
    url = f"/{CASE_NAME}/unknowns/ignore"
    response = analyst.post(url, data={"max_recording_count": 9}, headers=headers).json()
    assert "Ignored 2 unknown voices" in analyst.get_page("/changes").text
    assert analyst.post(response["undo_url"], headers=headers).is_success
    assert full.viewer.ListUnknowns(parent=CASE_NAME).total_size == 2


def test_report_cites_the_admitting_order_and_the_separation(full, analyst):
    full.supervisor.ExtendCase(name=CASE_NAME, authority=make_authority("W-2"))
    report = analyst.get_page(f"/{full.find_voice(1, 'core-en').name}/report").text
    assert "order W-1" in report and "W-2" not in report
    assert "pairs of different people" in report
    assert "pairs of different people" in analyst.get_page().text
