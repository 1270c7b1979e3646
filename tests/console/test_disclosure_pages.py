import networkx as nx
from tests.catalog.bundles import Bundle, list_redacted_ranges
from tests.catalog.harness import RECORDING_2
from tests.catalog.scripted_transcripts import transcribe_scripted_calls
from tests.console.http_client import CASE_PATH, ConsoleTestClient


def test_redactions_are_marked_listed_removed_and_undone(full, analyst):
    page = analyst.get_page("/recordings/1")
    analyst.submit_form(page, "Redact the selection", start="1", end="2.5", reason="<i>Minor</i>")
    analyst.submit_form(page, "Redact a range", range="0:04-0:05", reason="Medical")
    error = analyst.submit_form(page, "Redact a range", 400, range="5-4", reason="Medical")
    assert "does not end after it starts" in error["message"]
    page = analyst.get_page("/recordings/1")
    assert "1.0 s to 2.5 s <i>Minor</i>" in page.text
    result = analyst.submit_form(page, "Remove the redaction of 1.0 s to 2.5 s")
    assert list_redacted_ranges(full.viewer) == [(4, 5)]
    analyst.post(result["undo_url"], headers=analyst.get_csrf_headers())
    assert list_redacted_ranges(full.viewer) == [(1, 2.5), (4, 5)]
    page = ConsoleTestClient.sign_in_with_link(full.channel, "viewer").get_page("/recordings/1")
    assert "Medical" in page.text
    assert not [form for form in page.forms if "/redactions" in form.action]


def test_redacted_call_is_downloaded_in_full_only_by_a_link_that_says_so(full, analyst):
    transcribe_scripted_calls(full)
    turn = {"start_seconds": 1, "end_seconds": 2}
    full.analyst.CreateRedaction(name=RECORDING_2, turn=turn, reason="Medical")
    for page_path, download_path in ("", "/original"), ("/transcript", "/transcript/download"):
        assert analyst.get(f"/{RECORDING_2}{download_path}").status_code == 400
        page = analyst.get_page(f"/{RECORDING_2}{page_path}")
        assert "unredacted" in page.text
        url = next(url for url in page.list_attribute_values("href") if download_path in url)
        assert "unredacted-" in analyst.get(url).headers["content-disposition"]


def test_downloads_follow_the_search_and_privilege(full, supervisor):
    full.mark_privileged(recording=RECORDING_2)
    parameters = {"to": "2026-03-03", "order": "oldest"}
    bundle = Bundle(supervisor.get(f"{CASE_PATH}/bundle", params=parameters).content)
    assert (bundle.recording_ids, len(bundle.withholding_log)) == ([1, 3], 1)
    response = supervisor.get(f"{CASE_PATH}/annotations", params=parameters | {"format": "eaf"})
    assert list(Bundle(response.content).members) == ["call1.eaf", "call3.eaf"]

    url = f"{CASE_PATH}/recordings/2/export?format=textgrid"
    assert supervisor.get(url).status_code == 400
    response = supervisor.get(f"{url}&include_privileged=yes")
    assert response.text.startswith('File type = "ooTextFile"')
    assert response.headers["content-disposition"].endswith("call2.TextGrid")
    graph = nx.parse_graphml(supervisor.get(f"{CASE_PATH}/contacts/export").content)
    assert len(graph.edges) == 5
    links = supervisor.get_page("/speakers/1").list_attribute_values("href")
    [url] = [link for link in links if "/contacts/export" in link]
    assert len(nx.parse_graphml(supervisor.get(url).content).edges) == 3
