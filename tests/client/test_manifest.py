import contextlib
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxskim.audio.discovery import fold_name
from voxskim.client.manifest import ManifestEntry, read_manifest
from voxskim.errors import UsageError
from voxskim.formats import tables

CLEAN_CSV = """file,started_at,caller,callee
a.wav,2026-03-02 09:15,+12025550101,+12025550102
perché n° 2.mp3,2026-03-25 18:40,+12025550103,
"""
EXPECTED_ENTRIES = (
    ManifestEntry("a.wav", datetime(2026, 3, 2, 9, 15, tzinfo=UTC), "+12025550101", "+12025550102"),
    ManifestEntry("perché n° 2.mp3", datetime(2026, 3, 25, 18, 40, tzinfo=UTC), "+12025550103"),
)
CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "semicolons": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "padding": CLEAN_CSV.replace(",", " , "),
    "windows lines": CLEAN_CSV.replace("\n", "\r\n"),
    "old mac lines": CLEAN_CSV.replace("\n", "\r"),
    "title": "Calls, by file,,\n\n" + CLEAN_CSV,
    "empty rows": CLEAN_CSV.replace("\n", "\n,,,\n\n"),
    "headings": CLEAN_CSV.replace("file,started_at", "File Name,STARTED AT"),
    "column order": "\n".join(",".join(row.split(",")[::-1]) for row in CLEAN_CSV.splitlines()),
    "date and time": CLEAN_CSV.replace("started_at", "date,time")
    .replace(" 09", ",09")
    .replace(" 18", ",18"),
    "day first": CLEAN_CSV.replace("2026-03-02", "2/3/2026").replace("2026-03-25", "25/3/2026"),
    "month first": CLEAN_CSV.replace("2026-03-02", "3/2/26").replace("2026-03-25", "3/25/26"),
    "no plus": CLEAN_CSV.replace("+", ""),
    "national": CLEAN_CSV.replace("+12025550101", "(202) 555-0101"),
    "kept as text": CLEAN_CSV.replace("+12025550101", "'+12025550101"),
    "formula": CLEAN_CSV.replace("+12025550101", '"=""+12025550101"""'),
    "float": CLEAN_CSV.replace("+12025550101", "12025550101.0"),
    "scientific": CLEAN_CSV.replace("+12025550101", "1.2025550101E+10"),
    "no value": CLEAN_CSV.replace("0103,", "0103,N/A"),
    "decomposed accents": CLEAN_CSV.replace("é", "e\u0301"),
}


def parse_manifest(text, **options):
    return read_manifest(text.encode(), **options)


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_gives_expected_entries(variant):
    assert parse_manifest(CSV_VARIANTS[variant]).entries == EXPECTED_ENTRIES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encoding_does_not_change_entries(encoding):
    assert read_manifest(CLEAN_CSV.encode(encoding)).entries == EXPECTED_ENTRIES


def test_optional_columns():
    manifest = parse_manifest(
        'id,file,direction,tags,notes\n17,a.wav,Incoming,"van; night, van",x\n'
    )
    assert manifest.entries == (
        ManifestEntry(
            "a.wav", direction="inbound", tags=("van", "night"), id="17", fields={"notes": "x"}
        ),
    )
    assert manifest.match_paths([Path("a.wav")])[1] == []


def test_the_zone_and_region_are_parameters():
    (entry,) = parse_manifest(
        "file,started_at,caller\na,01/07/2026 12:00,020 7946 0001",
        timezone="Europe/London",
        region="gb",
        date_order="dmy",
    ).entries
    assert entry.started_at == datetime(2026, 7, 1, 11, tzinfo=UTC)
    assert entry.caller == "+442079460001"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Title\n\nfile,started_at\na,01/02/2026",
            "row 4: .*2026-01-02 or 2026-02-01.*--date-order",
        ),
        ("file,started_at\na,25/01/2026\nb,01/25/2026\nc,01/02/2026", "row 4: .*can mean"),
        ("file,caller\na,1.20256E+10", "row 2: .*format the column as text"),
        ("file,caller\na,b,c", "row 2: it has more cells"),
        ('file,caller\n"a,1\nb,2\n', "row 2: a quotation mark"),
        ("file,direction\na,up", "row 2: 'up' is not inbound"),
        ("caller,callee\n1,2", "no header row"),
        ("", "no header row"),
        ("PK\3\4", "workbook"),
    ],
)
def test_error_names_row_and_cause(text, message):
    with pytest.raises(UsageError, match=message):
        parse_manifest(text)


@pytest.mark.parametrize("option", ["timezone", "region", "date_order"])
def test_error_quotes_invalid_option(option):
    with pytest.raises(UsageError, match="'nowhere'"):
        parse_manifest(CLEAN_CSV, **{option: "nowhere"})


def test_manifest_over_size_limit_raises(monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    with pytest.raises(UsageError, match="larger than the limit"):
        parse_manifest(CLEAN_CSV)


def test_rows_match_files_by_path_suffix():
    manifest = parse_manifest(
        "file,id\nD:\\tap\\monday\\a.wav,1\ntuesday/a.wav,2\nB.WAV,3\nc,4\ngone.wav,5"
    )
    paths = [
        Path("calls", name) for name in ("monday/a.wav", "tuesday/a.wav", "b.wav", "c.gsm", "d")
    ]
    entries, warnings = manifest.match_paths(paths)
    assert [entries[path].id for path in paths[:4]] == ["1", "2", "3", "4"]
    assert "no row for calls/d" in warnings[0]
    assert "gone.wav (row 6)" in warnings[1]


def test_row_does_not_match_same_name_in_other_directory(tmp_path):
    for day in ("monday", "tuesday"):
        (tmp_path / day).mkdir()
        (tmp_path / day / "a.wav").touch()
    (tmp_path / "calls.csv").write_text("file,id\nmonday/a.wav,1")
    assert read_manifest(tmp_path / "calls.csv").match_paths([tmp_path / "tuesday/a.wav"])[0] == {}


def test_ambiguous_or_conflicting_rows_raise():
    with pytest.raises(UsageError, match=r"row 2: .*give more of its path"):
        parse_manifest("file\na.wav").match_paths([Path("x/a.wav"), Path("y/a.wav")])
    with pytest.raises(UsageError, match="row 3: it disagrees with row 2"):
        parse_manifest("file,id\na.wav,1\na.wav,2").match_paths([Path("a.wav")])
    assert parse_manifest("file,id\na.wav,1\na.wav,1").match_paths([Path("a.wav")])[1] == []


@given(
    st.integers(0, len(CLEAN_CSV)),
    st.text('\0",;\t\r\n+-./:0129ETZé=', max_size=8),
    st.binary(max_size=2),
)
def test_mutated_manifest_parses_or_raises_usage_error(offset, text, noise):
    with contextlib.suppress(UsageError):
        manifest = read_manifest(
            (CLEAN_CSV[:offset] + text).encode() + noise + CLEAN_CSV[offset:].encode()
        )
        assert all(entry.file for entry in manifest.entries)
        assert all(entry.started_at.tzinfo for entry in manifest.entries if entry.started_at)


def test_matching_identical_file_names_takes_linear_work():
    rows = "".join(f"call{number}/audio.wav,{number}\n" for number in range(600))
    paths = [Path(f"march/call{number}/audio.wav") for number in range(300)]
    manifest = read_manifest(f"file,caller\n{rows}".encode())
    with mock.patch("voxskim.formats.path_index.fold_name", wraps=fold_name) as fold:
        matched, [warning] = manifest.match_paths(paths)
    assert [matched[path].caller for path in paths] == [str(number) for number in range(300)]
    assert "files that were not given: call300/audio.wav" in warning
    assert fold.call_count < 50 * len(paths)


def test_shared_remedy_is_stated_once():
    with pytest.raises(UsageError, match="row 3: '01/03/2026' can mean") as error_info:
        read_manifest(b"file,date\na,01/02/2026\nb,01/03/2026\n")
    assert str(error_info.value).count("set the date order") == 1
