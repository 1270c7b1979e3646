"""Conversion of stored format 1, shared by migration 0002 and the archive import."""

from voxskim import v1
from voxskim.catalog.db.tables import StageState

# `recordings.step` was the 1-based index of the next stage to run, or 5 after the last.
_STAGE_KINDS = ("decode", "analyze", "describe", "score")
_LAST_STAGE_STEP = len(_STAGE_KINDS)


def convert_step_to_stage_states(step: int, recording_state: int) -> dict[str, StageState]:
    """Return the `recording_stages` states, by kind. Pending stages have no row, and are omitted.

    The reason of a failed stage is `recordings.reason`.
    """
    if step not in range(1, _LAST_STAGE_STEP + 2):
        raise ValueError(f"step is {step!r}, not 1 to {_LAST_STAGE_STEP + 1}")
    if recording_state in (v1.Recording.STATE_PENDING, v1.Recording.STATE_FAILED):
        step = min(step, _LAST_STAGE_STEP)  # a labelled recording is scored again after a hold
    states = dict.fromkeys(_STAGE_KINDS[: step - 1], StageState.DONE)
    if recording_state == v1.Recording.STATE_FAILED:
        states[_STAGE_KINDS[step - 1]] = StageState.FAILED
    return states
