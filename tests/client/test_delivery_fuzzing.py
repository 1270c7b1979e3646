"""Seeded fuzzing: any call log, file name or archive gives a usable result or a clear error."""

import csv
import io
import zipfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from voxskim.audio.archives import open_archive
from voxskim.audio.sources import InputFile, list_archive_files
from voxskim.client.delivery import DeliveryOptions, describe_files
from voxskim.client.delivery_uploads import build_metadata
from voxskim.client.manifest import read_manifest
from voxskim.errors import UnreadableAudioError, UsageError

EXAMPLES = settings(max_examples=100)
HEADINGS = ["start", "date", "time", "timezone", "caller", "callee", "direction", "duration"]
HEADINGS += ["uniqueid", "status", "tags", "id", "Start (UTC+1)", "note", ""]
CELLS = ["2026-03-25 14:30", "25/03/2026", "2026-03-29 01:30", "0001-01-01 00:00", "9999-12-31"]
CELLS += ["46106.6", "1774449000.12", "14:30:07", "0.999999", "March 3 2026 2 PM", "+01:00", "CEST"]
CELLS += ["Europe/Rome", "+44 20 7946 0001", "4.4E+11", '"A" <sip:100@pbx>', "inbound", "ANSWERED"]
TOKENS = [*"0123456789 -+:./\\,;\"'TZ\n\0\u0663\u00b2", "99", "24", "UTC", "e9", "9" * 400, ".."]
PATTERN_TOKENS = ["{caller}", "{callee}", "{date}", "{time}", "{id}", "{direction}", "{a b}", "*"]
PATTERN_TOKENS += ["%Y", "%y", "%m", "%d", "%H", "%M", "%S", "%Y%m%d", "{Y}", "{H}", *"_-%{}(/"]
FILE_NAMES = ["out-100-200-20260325-143007-1774449000.12.wav", "100_200_20260325-143007.wav"]


def join_tokens(tokens, min_size=0, max_size=6):
    return st.lists(st.sampled_from(tokens), min_size=min_size, max_size=max_size).map("".join)


@st.composite
def mutate_value(draw, originals, insertions):
    """Replace up to three short slices of one of `originals`, which are `str` or `bytes`."""
    value = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.sampled_from(range(len(value) + 1)))
        insertion = draw(insertions)
        value = value[:start] + insertion + value[start + draw(st.integers(0, 4)) :]
    return value


@st.composite
def corrupt_bytes(draw, content):
    """Overwrite up to four bytes of `content`, which keeps the offsets in an archive valid."""
    corrupted = bytearray(content)
    for _ in range(draw(st.integers(1, 4))):
        corrupted[draw(st.sampled_from(range(len(content))))] = draw(st.integers(0, 255))
    return bytes(corrupted)


def write_csv(rows, delimiter=",", encoding="utf-8"):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(rows)
    return file.getvalue().encode(encoding)


def write_zip(contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def check_delivery(names, log=None, **options):
    """Unless the delivery is refused as wrong usage, every recording's metadata can be sent."""
    files = [InputFile(Path("calls", name), content=b"audio") for name in names]
    tables = [] if log is None else [InputFile(Path("calls/log.csv"), content=log)]
    try:
        delivery = describe_files(files, tables, DeliveryOptions("Europe/London", **options), True)
    except UsageError:
        return
    assert [file for item in delivery.recordings for file in item.source.files] == files
    for recording in delivery.recordings:
        assert build_metadata(recording).SerializeToString()


fuzzed_cells = mutate_value(CELLS, join_tokens(TOKENS, max_size=2)) | join_tokens(TOKENS)
VALID_LOG = write_csv([["file", "start", "caller", "note"], ["a.wav", CELLS[0], CELLS[13], "é"]])
VALID_ZIP = write_zip({"día/a.wav": b"a" * 300, "b.gsm": b"b" * 33})
VALID_WORKBOOK = write_zip(
    {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": '<table:table table:name="Calls">'
        + "".join(
            '<table:table-row><table:table-cell office:value-type="string">'
            f"<text:p>{text}</text:p></table:table-cell></table:table-row>"
            for text in ("file", "a.wav")
        )
        + "</table:table>",
    }
)


@EXAMPLES
@given(st.dictionaries(st.sampled_from(HEADINGS), fuzzed_cells, min_size=1, max_size=3))
def test_call_log_with_any_cells_is_read_or_refused(cells):
    row = {"file": "a.wav", "start": CELLS[0]} | cells
    check_delivery(["a.wav"], write_csv([row.keys(), row.values()]))


@EXAMPLES
@given(mutate_value([VALID_LOG], st.binary(max_size=3)) | corrupt_bytes(VALID_WORKBOOK))
@example(VALID_WORKBOOK.replace(b"PK\1\2\x14\3\x14", b"PK\1\2\x14\3\xff"))  # ZIP version 25.5
def test_corrupt_call_log_is_read_or_refused(log):
    check_delivery(["a.wav"], log)


def test_uncorrupted_inputs_are_valid():
    for content in VALID_LOG, VALID_WORKBOOK:
        assert [entry.file for entry in read_manifest(content).entries] == ["a.wav"]


@EXAMPLES
@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2068, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%d %b %Y %I:%M:%S %p"]),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.text("aé日 ,;|\"'", max_size=8).map("x{}y".format),
)
@example(datetime(2026, 3, 25, tzinfo=UTC), "%Y-%m-%d %H:%M", "|", "utf-8", "x日日,;';日éy")
def test_valid_call_log_is_read_exactly(time, time_format, delimiter, encoding, note):
    rows = [["File", "Start time", "Note"], ["a.wav", time.strftime(time_format), note]]
    (entry,) = read_manifest(write_csv(rows, delimiter, encoding), date_order="dmy").entries
    expected = "a.wav", time.replace(microsecond=0), {"Note": note}
    assert (entry.file, entry.started_at, entry.fields) == expected


@EXAMPLES
@given(
    mutate_value(FILE_NAMES, st.sampled_from([*"019-_. \n\u0663\udcff", "-in", "9" * 30])),
    st.sampled_from([None, "{caller}_{callee}_%Y%m%d-%H%M%S"]) | join_tokens(PATTERN_TOKENS, 1),
)
def test_any_file_name_and_pattern_is_read_or_refused(name, pattern):
    check_delivery([name], name_pattern=pattern)


@EXAMPLES
@given(corrupt_bytes(VALID_ZIP))
def test_corrupt_archive_gives_intact_members_or_an_error(content):
    with suppress(UnreadableAudioError):
        archive = open_archive(io.BytesIO(content))
        for file in list_archive_files(Path("calls.zip"), archive, len(content)):
            with suppress(OSError), file.open() as member:
                assert member.read() in (b"a" * 300, b"b" * 33)


@EXAMPLES
@given(join_tokens(["..", ".", "/", "\\", "a", "C:", "é", " ", "\0", ".wav"], 1))
@example("..")
def test_member_with_any_name_stays_inside_its_archive(name):
    content = write_zip({name: b"audio"})
    with suppress(UnreadableAudioError):
        archive = open_archive(io.BytesIO(content))
        for file in list_archive_files(Path("calls.zip"), archive, len(content)):
            assert file.path.parts[0] == "calls.zip" and ".." not in file.path.parts
            assert file.path.parts[1:] and file.open().read() == b"audio"
