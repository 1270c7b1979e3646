"""The transcript panel's fragment, forms and downloads."""

import json

from tests.catalog.harness import RECORDING_1
from tests.catalog.scripted_transcripts import run_scripted_transcription

TRANSCRIPT_PATH = f"/{RECORDING_1}/transcript"


def test_request_show_correct_and_download(full, analyst):
    analyst.submit_form(analyst.get_page(TRANSCRIPT_PATH), "Transcribe", language="de")
    assert "Waiting for the recognizer" in analyst.get_page(TRANSCRIPT_PATH).text
    run_scripted_transcription(full.catalog, {1: ["<script>x</script> ~Geld", "北京 见面"]})

    panel = analyst.get_page(TRANSCRIPT_PATH, says="geld")
    assert "machine text" in panel.text
    assert "<script>x</script> Geld" in panel.text
    assert "北京见面" in panel.text
    assert "script" not in [tag for tag, _ in panel.tags]
    assert "word hit doubtful" in panel.list_attribute_values("class")

    [etag], [voice, _] = map(panel.list_attribute_values, ("data-etag", "data-voice"))
    fields = {"voice": voice, "first_index": 0, "word_count": 1, "text": "Kein", "etag": etag}
    recording_page = analyst.get_page(f"/{RECORDING_1}")
    analyst.submit_form(recording_page, "Save correction", **fields)
    analyst.submit_form(recording_page, "Save correction", 409, **fields)
    titles = analyst.get_page(TRANSCRIPT_PATH).list_attribute_values("title")
    assert any(title.startswith("Corrected by analyst") for title in titles)

    document = json.loads(analyst.get(f"{TRANSCRIPT_PATH}/download?format=json").text)
    first_word = document["segments"][0]["words"][0]
    assert (document["language"], first_word["word"]) == ("de", "Kein")
    assert first_word["corrected_by"] == "analyst"
    subtitles = analyst.get(f"{TRANSCRIPT_PATH}/download?format=vtt").text
    assert "<v core-en (proposed)>Kein Geld" in subtitles


def test_privileged_transcript_is_downloaded_only_by_name(full, supervisor):
    full.analyst.TranscribeRecordings(parent="cases/harbor", names=[RECORDING_1])
    run_scripted_transcription(full.catalog)
    full.mark_privileged(recording=RECORDING_1)
    assert supervisor.get(f"{TRANSCRIPT_PATH}/download").status_code == 400
    text = supervisor.get(f"{TRANSCRIPT_PATH}/download?include_privileged=1").text
    assert "PRIVILEGED" in text
    assert "Bring the Money" in text
