import pytest

from voxskim.formats.file_names import NamePattern, parse_freepbx_name


@pytest.mark.parametrize("separator", ["_", ""])
def test_pattern_with_many_wildcards_does_not_backtrack(separator):
    """With backtracking, the name that does not match would take about 10**20 steps."""
    fields = [f"field{index}" for index in range(20)]
    pattern = NamePattern(separator.join(f"{{{field}}}" for field in fields) + "-%Y%m%d")
    stem = separator.join("a" * 100)
    assert pattern.parse(f"calls/{stem}.wav") is None
    assert pattern.parse(f"calls/{stem}-20260302.wav") == {
        **dict.fromkeys(fields, "a"),
        "field19": separator.join("a" * 81),
        "date": "2026-03-02",
    }


@pytest.mark.parametrize(
    ("template", "path", "expected_cells"),
    [
        ("{a}_%H_{b}", "x_1_22_y_z.wav", {"a": "x_1", "b": "y_z", "time": "22:00:00"}),
        ("{a}_x/{b}", "top/p_x_x/q.r.wav", {"a": "p_x", "b": "q.r"}),
        ("{caller} to {callee}", "202-555 to 1-2.wav", {"caller": "202-555", "callee": "1-2"}),
    ],
)
def test_wildcard_may_contain_the_separator(template, path, expected_cells):
    assert NamePattern(template).parse(path) == expected_cells


def test_name_longer_than_a_file_system_allows_is_not_parsed_as_freepbx():
    name = "in-1-{}-20260302-091507-1772460907.11.wav"
    assert parse_freepbx_name(name.format("2"))["caller"] == "2"
    assert parse_freepbx_name(name.format("2" * 255)) is None
