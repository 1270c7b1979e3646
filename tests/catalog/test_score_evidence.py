"""Scores that are no evidence, and scores that are evidence against a label."""

import csv
import io

import pytest
from tests.catalog.harness import CASE_NAME, RECORDING_1, SPEAKER_EN, SPEAKER_FR, read_sample_call

from voxskim.catalog.review import candidates


@pytest.mark.parametrize("source", ["selection", "uploaded copy"])
def test_score_against_a_model_that_the_recording_trained_is_withheld(full, source):
    voice = full.find_voice(1, "core-en")
    assert voice.llr > 0
    assert not voice.in_model
    if source == "selection":
        selection = {"recording": RECORDING_1, "turns": voice.turns}
        sample = full.analyst.CreateSample(parent=SPEAKER_EN, selection=selection)
    else:
        content = read_sample_call("call1.wav")
        sample = full.analyst.UploadSample(parent=SPEAKER_EN, file="copy.wav", content=content)
    full.run_pending_jobs()

    voice = full.find_voice(1, "core-en")
    assert voice.in_model
    assert not voice.HasField("llr")
    assert full.viewer.GetProvenance(name=voice.name).in_model
    items = full.viewer.ListReviewQueue(parent=CASE_NAME).items
    assert [item.voice.name for item in items if item.candidate.in_model] == [voice.name]
    export = full.viewer.ExportResults(parent=CASE_NAME, format="FORMAT_CSV").decode("utf-8-sig")
    rows = [row for row in csv.DictReader(io.StringIO(export)) if row["label"] == "proposed"]
    assert [(row["id"], row["speaker"]) for row in rows if not row["llr"]] == [("1", "core-en")]

    full.analyst.DeleteSample(name=sample.name)
    full.run_pending_jobs()
    assert full.find_voice(1, "core-en").llr > 0


def test_corrected_label_reports_its_negative_llr(full, monkeypatch):
    monkeypatch.setattr(candidates, "_MAX_CANDIDATE_COUNT", 1)
    voice = full.find_voice(1, "core-en")
    full.review_label(voice, "CONFIRM", SPEAKER_FR)

    ranking = full.viewer.ListCandidates(parent=RECORDING_1).rankings[0]
    assert [candidate.party.name for candidate in ranking.candidates] == [SPEAKER_EN, SPEAKER_FR]
    llr = full.viewer.GetProvenance(name=voice.name).voice.llr
    assert llr == pytest.approx(ranking.candidates[1].llr)
    assert llr < -3
