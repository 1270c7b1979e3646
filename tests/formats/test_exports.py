import csv
import io
from pathlib import PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxskim.formats.exports import (
    format_csv,
    format_duration,
    format_rttm,
    format_table,
    generate_file_ids,
    sanitize_rttm_field,
)


@pytest.mark.parametrize(
    ("paths", "ids"),
    [
        (["/x/a b.wav", "/y/c.d.mp3"], ["a b", "c.d"]),
        (["/x/a.wav", "/x/a.mp3"], ["a.wav", "a.mp3"]),
        (["/x/mon/a.wav", "/x/tue/a.wav"], ["mon_a", "tue_a"]),
        (["/x/a b.wav", "/x/a_b.wav"], ["a b.wav", "a_b.wav-2"]),
    ],
)
def test_file_id_is_stem_unless_stems_collide(paths, ids):
    assert generate_file_ids([PurePath(path) for path in paths]) == ids


@given(st.lists(st.text("a_ ./", min_size=1, max_size=5), max_size=12))
def test_file_ids_are_unique_in_rttm(names):
    paths = [PurePath(f"/{name}a") for name in names]
    assert len({sanitize_rttm_field(file_id) for file_id in generate_file_ids(paths)}) == len(paths)


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_name_is_one_rttm_field(file, speaker):
    (line,) = format_rttm([(file, 1.0, 3.5, speaker)]).splitlines()
    assert len(line.split()) == 10
    assert line.split()[3:5] == ["1.000", "2.500"]


@given(st.text('=+-@ \t\r\n;,"a1', max_size=6), st.sampled_from(",;\t"))
def test_csv_escapes_formulas_for_every_delimiter(text, separator):
    csv_file = io.StringIO(format_csv(["a", "b"], [[text, text]]), newline="")
    cells = [cell for row in csv.reader(csv_file, delimiter=separator) for cell in row]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_csv_does_not_escape_numbers_or_plain_text():
    assert format_csv(["a", "b", "c"], [["x, y-1", -1.5, None]]) == 'a,b,c\n"x, y-1",-1.5,\n'


def test_table_aligns_wide_characters_and_escapes_control_characters():
    rows = [["通話", None, 12.34], ["\x1b[2J", None, -1.0]]
    assert format_table(["Name", "Empty", "LLR"], rows).splitlines() == [
        "Name      LLR",
        "通話     12.3",
        "\\x1b[2J  -1.0",
    ]


def test_format_duration():
    assert [format_duration(seconds) for seconds in (0, 59.6, 3725)] == ["0:00", "1:00", "1:02:05"]
