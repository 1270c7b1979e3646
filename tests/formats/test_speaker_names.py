import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxskim.errors import UsageError
from voxskim.formats.speaker_names import (
    assign_rttm_names,
    validate_speaker_name,
    validate_speaker_names,
)


def test_name_is_stripped_and_composed():
    assert validate_speaker_name("  Zoe\u0308 ") == "Zoë"


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([" "], "is required"),
        (["x" * 257], "257 characters"),
        (["Unknown-3"], "'Unknown-3' is a label"),
        (["Ann Lee", "ann_lee"], "'Ann Lee' and 'ann_lee'"),
    ],
)
def test_invalid_names_raise(names, message):
    with pytest.raises(UsageError, match=message):
        validate_speaker_names(names)


@given(st.lists(st.text("a _-2", min_size=1, max_size=5), unique=True))
def test_rttm_names_are_distinct(names):
    assert len(set(assign_rttm_names(names).values())) == len(names)
