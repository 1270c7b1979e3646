"""The keys of a case's objects in the store.

Rows hold keys relative to the case's prefix, so they stay valid when a case is imported. The keys
of an attempt's outputs contain its lease, so a late attempt never overwrites an object in use.
"""

import re

MODELS_PREFIX = "models/"
SCRATCH_PREFIX = "jobs/"
STATISTICS_PREFIX = "statistics/"
TOMBSTONES_PREFIX = "tombstones/"
PERSISTENT_KEY_PATTERN = re.compile(
    r"setups/\d{1,18}|originals/\w{32}/(file|leg|model)|models/\w{24}/\d{1,18}"
    r"|recordings/\d{1,18}/(audio|peaks|\w{24}/voices)|statistics/\w{24}",
    re.ASCII,
)
"""The keys that rows can refer to."""


def build_case_prefix(case_uid: str) -> str:
    return f"cases/{case_uid}/"


def build_inbox_prefix(case_uid: str) -> str:
    return f"inbox/{case_uid}/"


def build_tombstones_prefix(case_uid: str) -> str:
    return f"{TOMBSTONES_PREFIX}{case_uid}/"


def build_fitted_parameters_key(setup_id: int) -> str:
    return f"setups/{setup_id}"


def get_parent_prefix(key: str) -> str:
    return key.rpartition("/")[0] + "/"


def build_original_key(token: str) -> str:
    return f"originals/{token}/file"


def build_second_leg_key(original_key: str) -> str:
    """It shares the prefix of `original_key`, and so its reservation and its deletion."""
    return f"{get_parent_prefix(original_key)}leg"


def build_recording_prefix(recording_id: int) -> str:
    return f"recordings/{recording_id}/"


def build_audio_key(recording_id: int) -> str:
    return f"{build_recording_prefix(recording_id)}audio"


def build_peaks_key(recording_id: int) -> str:
    return f"{build_recording_prefix(recording_id)}peaks"


def build_voices_key(recording_id: int, lease: str) -> str:
    return f"{build_recording_prefix(recording_id)}{lease}/voices"


def build_models_prefix(lease: str) -> str:
    return f"{MODELS_PREFIX}{lease}/"


def build_model_key(speaker_id: int, lease: str) -> str:
    return f"{build_models_prefix(lease)}{speaker_id}"


def build_scratch_prefix(lease: str) -> str:
    return f"{SCRATCH_PREFIX}{lease}/"


def list_attempt_prefixes(recording_id: int, lease: str) -> list[str]:
    """Return every prefix that an attempt may have written to. `recording_id` may be 0."""
    if recording_id:
        output_prefix = get_parent_prefix(build_voices_key(recording_id, lease))
    else:
        output_prefix = build_models_prefix(lease)
    return [build_scratch_prefix(lease), output_prefix]
