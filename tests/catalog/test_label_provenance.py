"""What a label's provenance cites, and the audit entries of changes to labels."""

from tests.catalog.harness import (
    CASE_NAME,
    SPEAKER_EN,
    SPEAKER_FR,
    UNKNOWN_1,
    UNKNOWN_2,
    make_authority,
)


def list_change_actions(harness, resource):
    response = harness.auditor.ListAuditEntries(
        parent=CASE_NAME, resource=resource, changes_only=True
    )
    return [entry.action for entry in response.entries]


def test_provenance_cites_the_admitting_authority_after_an_extension(full):
    full.supervisor.ExtendCase(name=CASE_NAME, authority=make_authority("W-2"))
    provenance = full.viewer.GetProvenance(name=full.find_voice(1, "core-en").name)
    assert provenance.authority_reference == "W-1"


def test_each_change_is_in_the_trail_of_the_recording_that_it_touches(full):
    full.analyst.IgnoreUnknowns(parent=CASE_NAME, max_recording_count=1)
    full.review_label(full.find_voice(4, "core-fr"), "CONFIRM", SPEAKER_FR)
    full.analyst.MergeSpeakers(name=SPEAKER_EN, other=SPEAKER_FR)
    merge = full.analyst.MergeUnknowns(name=UNKNOWN_1, other=UNKNOWN_2)
    full.analyst.UndoChange(name=merge.name)
    full.analyst.PromoteUnknown(name=UNKNOWN_2, speaker={"display_name": "Vera"})
    assert list_change_actions(full, "recordings/4")[-6:] == [
        "IgnoreUnknowns",
        "ReviewLabels",
        "MergeSpeakers",
        "MergeUnknowns",
        "UndoChange",
        "PromoteUnknown",
    ]
    assert {"IgnoreUnknowns", "MergeUnknowns", "UndoChange", "PromoteUnknown"} <= set(
        list_change_actions(full, "unknowns/2")
    )
    assert list_change_actions(full, "speakers/2")[-2:] == ["ReviewLabels", "MergeSpeakers"]
    assert list_change_actions(full, "recordings/1")[-1] == "MergeSpeakers"  # a proposed label
