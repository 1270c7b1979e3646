"""Shorthands for tests of turn corrections, on the `full` catalog."""

from tests.catalog.harness import CASE_NAME, RECORDING_1

# In recording 1, voice 1 is core-en and voice 2 is core-fr. Each has three turns.
VOICE_1, VOICE_2 = (f"{CASE_NAME}/voices/{number}" for number in (1, 2))
MERGE = {"merge": {"voice": VOICE_1, "other": VOICE_2}}


def correct_turns(harness, client=None, name=RECORDING_1, **correction):
    """Make a correction, run the jobs that follow, and return the change."""
    change = (client or harness.analyst).CorrectTurns(name=name, **correction)
    harness.run_pending_jobs()
    return change


def undo_change(harness, change, client=None):
    (client or harness.analyst).UndoChange(name=change.name)
    harness.run_pending_jobs()


def get_voices(harness, name=RECORDING_1):
    return list(harness.supervisor.GetRecording(name=name).voices)


def list_bounds(turns):
    return sorted((turn.start_seconds, turn.end_seconds) for turn in turns)


def summarize_voices(harness, name=RECORDING_1):
    """Return the id, label, state and turns of each voice."""
    return [
        (
            voice.name.rpartition("/")[2],
            voice.party.display_name,
            voice.state,
            list_bounds(voice.turns),
        )
        for voice in get_voices(harness, name)
    ]


def get_turns_by_label(harness, name=RECORDING_1):
    return {label: turns for _, label, _, turns in summarize_voices(harness, name)}


def get_text_by_label(harness):
    words_by_label = {}
    for segment in harness.supervisor.GetTranscript(name=RECORDING_1).segments:
        words_by_label.setdefault(segment.party.display_name, []).append(segment.text)
    return {label: " ".join(texts) for label, texts in words_by_label.items()}
