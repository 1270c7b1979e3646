"""A recording's score against a model that it is part of neither selects nor ranks it."""

import csv
import io

from tests.catalog.harness import CASE_NAME, SPEAKER_EN, read_sample_call


def test_in_model_score_is_ignored_by_min_llr_rank_and_csv(full):
    full.analyst.UploadSample(
        parent=SPEAKER_EN, file="call5.gsm", content=read_sample_call("call5.gsm")
    )
    full.run_pending_jobs()
    assert full.search_recording_ids(all_of=[SPEAKER_EN], min_llr=1) == [1, 3]
    assert full.search_recording_ids(all_of=[SPEAKER_EN], order="ORDER_RANK")[2:] == [5]
    content = full.viewer.ExportResults(parent=CASE_NAME, format="FORMAT_CSV").decode()
    assert [
        (row["id"], bool(row["llr"]), row["in_model"])
        for row in csv.DictReader(io.StringIO(content))
        if row["speaker"] == "core-en"
    ] == [("1", True, "false"), ("3", True, "false"), ("5", False, "true")]
