"""The call logs of providers and PBXs."""

import io
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from voxskim.client.manifest import read_manifest
from voxskim.errors import UsageError

EXPECTED_TIME = datetime(2026, 3, 7, 14, 50, 7, tzinfo=UTC)


def parse_log(text, **options):
    return read_manifest(text.encode(), "America/New_York", "US", **options)


def match_callees(text, *names):
    matched, _ = parse_log(text).match_paths(map(Path, names))
    return {path.name: entry.callee for path, entry in matched.items()}


def build_cdr_row(callee, status, ids, start="2026-03-07 09:50:07", seconds=28):
    return (
        f'"","2025550101","{callee}","from-trunk","""Desk"" <2025550101>","PJSIP/a","PJSIP/b",'
        f'"Dial","PJSIP/102,30","{start}","","{start}",{seconds},{seconds},"{status}",'
        f'"DOCUMENTATION"{ids}\n'
    )


def build_ods(sheets):
    """Return a workbook of `sheets`, whose cells are text or (type, attribute, value)."""

    def format_cell(cell):
        if isinstance(cell, str):
            cell = ("string", "string-value", cell)
        return '<table:table-cell office:value-type="{}" office:{}="{}"/>'.format(*cell)

    body = "".join(
        f'<table:table table:name="{name}">'
        + "".join(
            f"<table:table-row>{''.join(map(format_cell, r))}</table:table-row>" for r in rows
        )
        + "</table:table>"
        for name, rows in sheets.items()
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{body}</office:spreadsheet>")
    return file.getvalue()


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Call Date,Call Time", "2026-03-07,09:50:07"),
        ("Call Date,Start Time", "2026-03-07,9:50:07 AM"),
        ("Call Date,Call Time", "2026-03-07 00:00:00,1899-12-30 09:50:07"),
        ("Call Date,Call Time", "2026-03-07 09:50:07,00:00:28"),
        ("Date,Time", "46088,0.409803241"),
        ("Date,Time", "20260307,95007"),
        ("Date,Time", "7 March 2026,09.50.07"),
        ("Date,Time,Time Zone", "2026-03-07,14:50:07,UTC"),
        ("Date,Time,TZ", "2026-03-07,15:50:07,Europe/Rome"),
        ("Start,UTC Offset", "2026-03-07 20:20:07,+05:30"),
        ("Start,UTC Offset", "2026-03-07 06:50:07,-8"),
        ("Start,Time Zone", "2026-03-07 06:50:07,PST"),
        ("Start,Time Zone", "2026-03-07 09:50:07,"),
        ("Start Time (UTC)", "2026-03-07 14:50:07"),
        ("Date/Time GMT+1", "2026-03-07 15:50:07"),
        ("Start (local)", "2026-03-07 09:50:07"),
    ],
)
def test_time_columns_give_the_same_instant(headings, cells):
    [entry] = parse_log(f"Audio File,{headings}\na.wav,{cells}").entries
    assert entry.started_at == EXPECTED_TIME


@pytest.mark.parametrize(
    "headings",
    ["A Number,B Number", "Calling Party,Called Party", "ANI,DNIS", "Caller ID,Dialed Number"],
)
def test_provider_headings_name_the_numbers(headings):
    [entry] = parse_log(f"file,{headings},IMEI\na,2025550101,(202) 555-0177,4901542032").entries
    assert (entry.caller, entry.callee) == ("+12025550101", "+12025550177")
    assert entry.fields == {"IMEI": "4901542032"}


@pytest.mark.parametrize(
    ("text", "heading", "target"),
    [
        ("file,Quando\na,2026-03-07 09:50:07", "Quando", "started_at"),
        ("file,date,Ora\na,2026-03-07,09:50:07", "Ora", "time"),
        ("file,start,Fuso\na,2026-03-07 14:50:07,UTC", "Fuso", "time_zone"),
        ("file,start,Party 1\na,2026-03-07 09:50:07,202 555 0101", "Party 1", "caller"),
    ],
)
def test_unknown_heading_of_time_or_number_needs_column_option(text, heading, target):
    with pytest.raises(UsageError, match=f"--column '{heading}={target}'"):
        parse_log(text)
    [entry] = parse_log(text, columns={heading: target}).entries
    assert (entry.started_at, entry.fields) == (EXPECTED_TIME, {})
    assert list(parse_log(text, columns={heading: "field"}).entries[0].fields) == [heading]


def test_ambiguous_zone_abbreviation_raises():
    with pytest.raises(UsageError, match="row 2: the time zone 'IST'"):
        parse_log("file,start,zone\na,2026-03-07 09:50,IST")


def test_answered_row_counts_and_rows_without_recording_are_skipped():
    text = "file,to,status\na,201,No Answer\na,202,Answered\na,203,Busy\n,204,Busy\nb,205,Busy"
    assert match_callees(text, "a.wav", "b.wav") == {"a.wav": "202", "b.wav": "205"}
    assert parse_log(text).warnings == ("The manifest names no file in row 5",)
    assert match_callees("file,to,duration\na,201,0\na,202,1:05", "a.wav") == {"a.wav": "202"}


def test_asterisk_log_joins_by_uniqueid_or_userfield():
    text = (
        build_cdr_row(201, "NO ANSWER", ',"1772895007.1",""')
        + build_cdr_row(202, "ANSWERED", ',"1772895007.1",""')
        + build_cdr_row(203, "ANSWERED", ',"1772895007.14",""')
        + build_cdr_row(204, "ANSWERED", ',"1772895008.2","audio:named.wav"')
        + build_cdr_row(205, "ANSWERED", ',"1772895009.3",""')  # 1772895009.30 in a spreadsheet
        + build_cdr_row(206, "BUSY", ',"1772895010.4",""', start="never")
    )
    expected = {
        "1772895007.1.wav": "202",
        "call-1772895007.14.gsm": "203",
        "named.wav": "204",
        "1772895009.30.wav": "205",
    }
    assert match_callees(text, *expected, "1772895007.15.wav") == expected
    with pytest.raises(UsageError, match="row 6: 'never' is not a date"):
        match_callees(text, "1772895010.4.wav")
    with pytest.raises(UsageError, match="loguniqueid"):
        parse_log(build_cdr_row(201, "ANSWERED", ""))


@pytest.mark.parametrize(
    "unique_id", ["1772895007,14", "1,772,895,007.14", "1.772.895.007,14", "1.77289500714E+09"]
)
def test_uniqueid_formatted_as_decimal_still_matches(unique_id):
    row = build_cdr_row(201, "ANSWERED", f',"{unique_id}"')
    assert match_callees(row, "1772895007.14.wav") == {"1772895007.14.wav": "201"}


def test_uniqueid_settles_repeated_local_time():
    for unix_time in 1793511000, 1793514600:
        row = build_cdr_row(201, "ANSWERED", f',"{unix_time}.1"', start="2026-11-01 01:30:00")
        assert parse_log(row).entries[0].started_at.timestamp() == unix_time


def test_workbook_reads_typed_cells_on_every_sheet():
    header = ["Call Date", "Call Time", "A Number", "Audio File", "Cell"]
    day, clock = ("date", "date-value", "2026-03-07"), ("time", "time-value", "PT09H50M07S")
    number = ("float", "value", "2025550101")
    content = build_ods(
        {
            "Notes": [["Delivery 3"]],
            "March": [["Call data"], header, [day, clock, number, ("float", "value", "5"), "7-1"]],
            "April": [header, [day, clock, number, "000006.wav", "7-2"]],
        }
    )
    manifest = read_manifest(content, "America/New_York", "US")
    matched, warnings = manifest.match_paths([Path("000005.wav"), Path("000006.wav")])
    assert [(e.started_at, e.caller, e.fields) for _, e in sorted(matched.items())] == [
        (EXPECTED_TIME, "+12025550101", {"Cell": cell}) for cell in ("7-1", "7-2")
    ]
    assert (warnings, manifest.entries[0].location) == ([], "sheet 'March', row 3")


def test_unclosed_quote_in_a_field_does_not_swallow_rows():
    assert len(parse_log('file,to,note\na,1,"two\nlines, here"\nb,2,x').entries) == 2
    with pytest.raises(UsageError, match="row 2: a quotation mark"):
        parse_log('file,to,note\na,1,"open\nb,2,x')


def test_path_may_be_a_string(tmp_path):
    (tmp_path / "calls.csv").write_text("file\na.wav")
    assert read_manifest(str(tmp_path / "calls.csv")) == read_manifest(tmp_path / "calls.csv")
