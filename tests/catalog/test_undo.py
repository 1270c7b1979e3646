"""Any change followed by its undo restores the visible state."""

import random
import re

import pytest
from google.protobuf import text_format
from tests.catalog.harness import CASE_NAME, SPEAKER_EN, SPEAKER_IT, UNKNOWN_1, UNKNOWN_2


def list_voices(harness):
    recordings = harness.analyst.SearchRecordings(parent=CASE_NAME).recordings
    return [voice for recording in recordings for voice in recording.voices]


def list_speakers(harness):
    return list(harness.analyst.ListSpeakers(parent=CASE_NAME).speakers)


def list_unknowns(harness, ignored=False):
    return list(harness.analyst.ListUnknowns(parent=CASE_NAME, ignored=ignored).unknowns)


def list_sample_voices(harness, speaker):
    samples = harness.analyst.ListSamples(parent=speaker).samples
    return [sample.voice for sample in samples if sample.voice]


def read_visible_state(harness):
    """Return lines of text without etags, which never repeat, and with LLRs rounded."""
    harness.run_pending_jobs()
    client, speakers = harness.analyst, list_speakers(harness)
    for speaker in speakers:
        for candidate in speaker.similar_speakers:
            candidate.ClearField("llr")  # as of the training, so of the statistics at that time
    messages = [
        *list_voices(harness),
        *speakers,
        *(client.ListSamples(parent=speaker.name) for speaker in speakers),
        *list_unknowns(harness),
        *list_unknowns(harness, ignored=True),
        client.ListReviewQueue(parent=CASE_NAME),
        client.ListReviewQueue(parent=CASE_NAME, possible=True),
        client.ListAlerts(parent=CASE_NAME),
        client.SuggestMerges(parent=CASE_NAME),
        client.GetContactGraph(name=CASE_NAME),
    ]
    text = "".join(map(text_format.MessageToString, messages))
    text = re.sub(r"-?\d+\.\d+", lambda number: f"{float(number[0]):.2f}", text)
    return [line for line in text.splitlines() if "etag:" not in line]


def review_random_voices(harness, rng):
    reviews = []
    for voice in rng.sample(list_voices(harness), 3):
        verdict = rng.choice(["CONFIRM", "CONFIRM", "REJECT", "CLEAR"])
        reviews.append(
            {
                "voice": voice.name,
                "etag": voice.etag,
                "verdict": f"VERDICT_{verdict}",
                "speaker": rng.choice(list_speakers(harness)).name,
                "add_to_model": verdict == "CONFIRM" and rng.random() < 0.7,
            }
        )
    return harness.analyst.ReviewLabels(parent=CASE_NAME, reviews=reviews).change


def merge_random_speakers(harness, rng):
    if len(speakers := list_speakers(harness)) > 1:
        target, source = rng.sample(speakers, 2)
        return harness.analyst.MergeSpeakers(name=target.name, other=source.name)
    return None


def merge_random_unknowns(harness, rng):
    if len(unknowns := list_unknowns(harness) + list_unknowns(harness, ignored=True)) > 1:
        target, source = rng.sample(unknowns, 2)
        return harness.analyst.MergeUnknowns(name=target.name, other=source.name)
    return None


def split_random_unknown(harness, rng):
    if unknowns := [unknown for unknown in list_unknowns(harness) if len(unknown.excerpts) > 1]:
        unknown = rng.choice(unknowns)
        voice = rng.choice(unknown.excerpts).voice
        return harness.analyst.SplitUnknown(name=unknown.name, voices=[voice])
    return None


def promote_random_unknown(harness, rng):
    if unknowns := list_unknowns(harness):
        speaker = {"display_name": f"Person {rng.getrandbits(32)}"}
        return harness.analyst.PromoteUnknown(name=rng.choice(unknowns).name, speaker=speaker)
    return None


def ignore_random_unknowns(harness, rng):
    return harness.analyst.IgnoreUnknowns(
        parent=CASE_NAME, max_recording_count=rng.randint(1, 2), restore=rng.random() < 0.3
    )


OPERATIONS = [
    *[review_random_voices] * 3,
    merge_random_speakers,
    merge_random_unknowns,
    split_random_unknown,
    promote_random_unknown,
    ignore_random_unknowns,
]


@pytest.mark.parametrize("seed", range(3))
def test_undoing_random_changes_in_reverse_order_restores_each_state(full, seed):
    rng, history = random.Random(seed), []
    full.analyst.UpdateSpeaker(
        speaker={"name": SPEAKER_IT, "watched": True}, update_mask={"paths": ["watched"]}
    )
    for operation in rng.sample(OPERATIONS, len(OPERATIONS)):
        state = read_visible_state(full)
        if change := operation(full, rng):
            history.append((change, state))
    assert read_visible_state(full) != history[0][1]
    for change, expected_state in reversed(history):
        full.analyst.UndoChange(name=change.name)
        assert read_visible_state(full) == expected_state, change


@pytest.mark.parametrize("verdict", ["CONFIRM", "CLEAR"])
def test_undo_restores_the_only_sample_of_a_speaker(full, verdict):
    speaker = full.analyst.PromoteUnknown(name=UNKNOWN_2, speaker={"display_name": "Vera"}).result
    expected_state = read_visible_state(full)
    change = full.review_label(full.find_voice(4, "Vera"), verdict, SPEAKER_EN).change
    assert list_sample_voices(full, speaker) == []
    full.run_pending_jobs()
    full.analyst.UndoChange(name=change.name)
    assert read_visible_state(full) == expected_state


def test_undoing_add_to_model_keeps_the_earlier_confirmation(full):
    [voice] = full.review_label(full.find_voice(1, "core-en"), "CONFIRM", SPEAKER_EN).voices
    change = full.review_label(voice, "CONFIRM", SPEAKER_EN, add_to_model=True).change
    assert list_sample_voices(full, SPEAKER_EN) == [voice.name]
    full.analyst.UndoChange(name=change.name)
    assert list_sample_voices(full, SPEAKER_EN) == []
    assert full.find_voice(1, "core-en").state == voice.STATE_CONFIRMED


def test_undoing_a_bulk_ignore_keeps_earlier_ignores(full):
    full.analyst.IgnoreUnknowns(parent=CASE_NAME, names=[UNKNOWN_2])
    change = full.analyst.IgnoreUnknowns(parent=CASE_NAME, max_recording_count=9)
    assert change.unknown_count == 1
    full.analyst.UndoChange(name=change.name)
    assert [unknown.name for unknown in list_unknowns(full)] == [UNKNOWN_1]


def test_undoing_the_merge_of_a_privileged_speaker_lifts_only_the_inherited_mark(full):
    full.mark_privileged(speaker=SPEAKER_IT)
    expected_state = read_visible_state(full)
    change = full.supervisor.MergeSpeakers(name=SPEAKER_EN, other=SPEAKER_IT)
    full.run_pending_jobs()
    full.supervisor.UndoChange(name=change.name)
    assert {2, 5}.isdisjoint(full.search_recording_ids())
    assert read_visible_state(full) == expected_state
