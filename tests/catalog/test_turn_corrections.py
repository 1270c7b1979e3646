"""Correcting turns: what follows a correction, and undoing it."""

from tests.catalog.harness import (
    CASE_NAME,
    RECORDING_1,
    RECORDING_2,
    SPEAKER_EN,
    SPEAKER_FR,
    capture_rpc_error,
    expect_rpc_error,
)
from tests.catalog.scripted_transcripts import SCRIPTS, transcribe_scripted_calls
from tests.catalog.turn_helpers import (
    MERGE,
    VOICE_1,
    VOICE_2,
    correct_turns,
    get_text_by_label,
    get_turns_by_label,
    get_voices,
    list_bounds,
    summarize_voices,
    undo_change,
)

from voxskim import v1

ENGLISH_TEXT, FRENCH_TEXT = (text.replace("~", "") for text in SCRIPTS[1])


def test_merge_and_manual_split_move_labels_contacts_and_words(full):
    transcribe_scripted_calls(full)
    original, turns_by_label = summarize_voices(full), get_turns_by_label(full)
    french_turns = get_voices(full)[1].turns

    merge = correct_turns(full, **MERGE)
    [voice] = get_voices(full)
    assert list_bounds(voice.turns) == sorted(original[0][3] + original[1][3])
    assert list(get_text_by_label(full).values()) == [f"{ENGLISH_TEXT} {FRENCH_TEXT}"]
    assert full.search_recording_ids(all_of=[SPEAKER_EN, SPEAKER_FR]) == [5]

    split = correct_turns(full, assign={"ranges": french_turns, "source_voice": VOICE_1})
    assert split.entries[0].voice not in (VOICE_1, VOICE_2)
    assert full.viewer.GetProvenance(name=VOICE_1).turn_editors == ["analyst"]
    assert get_turns_by_label(full) == turns_by_label
    assert get_text_by_label(full) == {"core-en": ENGLISH_TEXT, "core-fr": FRENCH_TEXT}
    assert full.search_recording_ids(says="minuit", said_by=SPEAKER_FR) == [1]
    edges = full.viewer.GetContactGraph(name=CASE_NAME, party=SPEAKER_FR).edges
    assert max(edge.recording_count for edge in edges) == 2

    with expect_rpc_error("ABORTED"):
        undo_change(full, merge)
    undo_change(full, split)
    undo_change(full, merge)
    assert summarize_voices(full) == original
    assert get_text_by_label(full) == {"core-en": ENGLISH_TEXT, "core-fr": FRENCH_TEXT}
    entries = [entry for entry in full.list_audit_entries() if entry.action == "CorrectTurns"]
    assert [entry.resource.endswith("recordings/1") for entry in entries] == [True, True]


def test_no_speech_removes_words_until_it_is_undone(full):
    transcribe_scripted_calls(full)
    etag = full.analyst.GetTranscript(name=RECORDING_1).etag
    full.analyst.CorrectWords(name=RECORDING_1, voice=VOICE_2, etag=etag, word_count=1, text="Un")
    original, transcript = summarize_voices(full), full.viewer.GetTranscript(name=RECORDING_1)
    english, french = get_voices(full)

    change = correct_turns(full, remove={"ranges": french.turns})
    assert summarize_voices(full) == original[:1]
    assert full.viewer.GetRecording(name=RECORDING_1).speech_seconds == english.speech_seconds
    assert full.search_recording_ids(says="minuit") == []
    assert not full.viewer.GetTranscript(name=RECORDING_1).corrections

    undo_change(full, change)
    restored = full.viewer.GetTranscript(name=RECORDING_1)
    assert (restored.segments, restored.corrections) == (
        transcript.segments,
        transcript.corrections,
    )
    assert summarize_voices(full) == original


def test_confirmation_and_sample_follow_their_voice(full):
    english, french = get_voices(full)
    review = full.review_label(french, "CONFIRM", SPEAKER_FR, add_to_model=True).change
    full.run_pending_jobs()

    def get_sample():
        sample = full.viewer.ListSamples(parent=SPEAKER_FR).samples[-1]
        return sample.voice, round(sample.speech_seconds, 1)

    change = correct_turns(full, **MERGE)
    [voice] = get_voices(full)
    assert (voice.party.name, voice.state) == (SPEAKER_FR, v1.Voice.STATE_CONFIRMED)
    assert get_sample() == (VOICE_1, round(english.speech_seconds + french.speech_seconds, 1))
    with expect_rpc_error("ABORTED"):
        undo_change(full, review)
    with expect_rpc_error("ABORTED"):  # the analyst saw other turns
        full.review_label(english, "CONFIRM", SPEAKER_EN)

    undo_change(full, change)
    assert get_sample() == (VOICE_2, round(french.speech_seconds, 1))
    states = [voice.state for voice in get_voices(full)]
    assert states == [v1.Voice.STATE_PROPOSED, v1.Voice.STATE_CONFIRMED]


def test_unknown_keeps_its_number_after_a_small_correction(full):
    name = f"{CASE_NAME}/recordings/4"
    labels = full.get_labels_by_file()
    unknown = get_voices(full, name)[1]
    correct_turns(full, name=name, remove={"ranges": unknown.turns[:1]})
    assert full.get_labels_by_file() == labels
    assert list_bounds(get_voices(full, name)[1].turns) == list_bounds(unknown.turns[1:])


def test_reanalysis_and_split_divide_speech_and_keep_corrections(full):
    turns_by_label = get_turns_by_label(full)
    correct_turns(full, reanalyze={"speaker_count": 1})
    [voice] = get_voices(full)
    split = correct_turns(full, split={"voice": voice.name})
    assert (split.pending, get_turns_by_label(full)) == (True, turns_by_label)
    undo_change(full, split)

    # The analyst removes one French turn, and gives another one to a new voice.
    removed, assigned, remaining = (
        v1.Turn(start_seconds=start, end_seconds=end) for start, end in turns_by_label["core-fr"]
    )
    correct_turns(full, remove={"ranges": [removed]})
    new_voice = correct_turns(full, assign={"ranges": [assigned]}).entries[0].voice
    correct_turns(full, reanalyze={"speaker_count": 2})
    assert {voice.name: list_bounds(voice.turns) for voice in get_voices(full)} == {
        voice.name: turns_by_label["core-en"],
        new_voice: list_bounds([assigned, remaining]),
    }


def test_invalid_corrections_change_nothing(full):
    english, french = get_voices(full)
    full.review_label(english, "CONFIRM", SPEAKER_EN)
    full.review_label(french, "CONFIRM", SPEAKER_FR)
    original, other_voice = summarize_voices(full), get_voices(full, RECORDING_2)[0].name
    for expected, fields in [
        ("INVALID_ARGUMENT", {}),
        ("INVALID_ARGUMENT", {"assign": {}}),
        ("INVALID_ARGUMENT", {"assign": {"ranges": [{"start_seconds": 99, "end_seconds": 100}]}}),
        ("INVALID_ARGUMENT", {"assign": {"ranges": english.turns, "voice": VOICE_1}}),
        ("INVALID_ARGUMENT", {"assign": {"ranges": english.turns, "voice": other_voice}}),
        ("INVALID_ARGUMENT", {"assign": {"ranges": english.turns, "source_voice": VOICE_2}}),
        ("INVALID_ARGUMENT", {"remove": {"ranges": english.turns, "channel": 1}}),
        ("INVALID_ARGUMENT", {"remove": {"ranges": [{"end_seconds": 1}]}}),
        ("INVALID_ARGUMENT", {"merge": {"voice": VOICE_1, "other": VOICE_1}}),
        ("INVALID_ARGUMENT", {"reanalyze": {"speaker_count": 0}}),
        ("ABORTED", {"etag": "99", "remove": {"ranges": english.turns}}),
        ("FAILED_PRECONDITION", MERGE),
        ("FAILED_PRECONDITION", {"split": {"voice": VOICE_1}}),
        ("FAILED_PRECONDITION", {"reanalyze": {"speaker_count": 3}}),
    ]:
        actual = capture_rpc_error(full.analyst.CorrectTurns, name=RECORDING_1, **fields)
        assert actual == expected, fields
    assert summarize_voices(full) == original
    assert len(full.analyst.ListChanges(parent=CASE_NAME).changes) == 2
