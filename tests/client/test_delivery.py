"""Archives, manifests, file names and legs, read as one delivery."""

import os
import struct
import zipfile
from datetime import UTC, datetime

import numpy as np
import pytest
from tests.builders import make_speech, write_audio

from voxskim.audio import archives
from voxskim.audio.decode import decode_source
from voxskim.client import delivery_watcher
from voxskim.client.delivery import DeliveryOptions, read_delivery
from voxskim.client.delivery_watcher import DeliveryWatcher
from voxskim.errors import UnreadableAudioError, UsageError

FREEPBX_TIME = "20260302-091507-1772442907.11"
EXPECTED_TIME = datetime(2026, 3, 2, 9, 15, 7, tzinfo=UTC)


def write_directory(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)
    return directory


def write_archive(path, contents, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


@pytest.fixture(params=[write_directory, write_archive])
def write_delivery(request, tmp_path):
    name = "calls.zip" if request.param is write_archive else "calls"
    return lambda contents: request.param(tmp_path / name, contents)


def read_entries(path, manifest_paths=None, **options):
    recordings = read_delivery([path], DeliveryOptions(**options), manifest_paths).recordings
    return {r.source.files[0].relative_path: r.entry for r in recordings}


def read_callers(path, manifest_paths=None):
    return {name: entry.caller for name, entry in read_entries(path, manifest_paths).items()}


def test_each_manifest_applies_to_the_files_beside_it(write_delivery):
    path = write_delivery(
        {
            "logs/all.csv": "file,caller\nmon/1.wav,900\n3.wav,903",
            "mon/1.wav": "x",
            "mon/log.csv": "file,caller\n1.wav,101\n2.wav,102",
            "tue/1.wav": "x",
            "tue/2.wav": "x",
            "tue/log.csv": "file,caller\n1,201",
            "tue/turns.csv": "file,started_at,caller,llr\n2.wav,,999,1",
            "tue/.hidden.csv": "file,caller\n2.wav,999",
            "3.wav": "x",
            "contacts.csv": "name,phone\nAnn,1",
            "__MACOSX/._3.wav": "x",
        }
    )
    expected = {"3.wav": "903", "mon/1.wav": "101", "tue/1.wav": "201", "tue/2.wav": ""}
    assert read_callers(path) == expected
    assert "Not used as a manifest" in read_delivery([path]).warnings[0]
    assert set(read_callers(path, []).values()) == {""}
    assert read_callers(path, [path / "mon/log.csv"]) == dict.fromkeys(expected, "") | {
        "mon/1.wav": "101"
    }


def test_conflicting_manifests_raise(write_delivery):
    path = write_delivery({"1.wav": "x", "a.csv": "file,caller\n1,1", "b.csv": "file,caller\n1,2"})
    with pytest.raises(UsageError, match=r"a\.csv, row 2, and .*b\.csv, row 2, disagree"):
        read_callers(path)


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("out-2025550177-101", ("101", "+12025550177", "outbound")),
        ("in-s-anonymous", ("anonymous", "s", "inbound")),
        ("external-101-+12025550101", ("+12025550101", "101", "inbound")),
        ("exten-102-101", ("101", "102", "internal")),
        ("q-400-2025550101", ("+12025550101", "400", "inbound")),
        ("conf-8000-", ("", "8000", "")),
    ],
)
def test_freepbx_name_gives_time_numbers_and_direction(tmp_path, prefix, expected):
    write_directory(tmp_path, {f"{prefix}-{FREEPBX_TIME}.WAV": "x"})
    [entry] = read_entries(tmp_path, region="US").values()
    assert (entry.caller, entry.callee, entry.direction) == expected
    assert entry.started_at == EXPECTED_TIME


def test_manifest_wins_over_name_but_a_date_keeps_its_time(tmp_path):
    name = f"out-201-101-{FREEPBX_TIME}.wav"
    write_directory(tmp_path, {name: "x", "log.csv": f"file,date,to\n{name},2026-03-02,202"})
    [entry] = read_entries(tmp_path).values()
    assert (entry.started_at, entry.caller, entry.callee) == (EXPECTED_TIME, "101", "202")


def test_time_zone_that_contradicts_unique_ids_is_reported(tmp_path):
    write_directory(tmp_path, {f"out-201-101-{FREEPBX_TIME}.wav": "x"})
    assert read_delivery([tmp_path]).warnings == []
    [warning] = read_delivery([tmp_path], DeliveryOptions("America/New_York")).warnings
    assert "+5 hours" in warning


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("{caller}_{callee}_%Y%m%d-%H%M%S_{agent}", "101_202_20260302-091507_ann.mp3"),
        ("%y-%m-%d/{agent}/{time} {caller} to {callee}*.wav", "26-03-02/ann/091507 101 to 202.wav"),
        ("{started_at}+{agent}+{caller}+{callee}", "1772442907+ann+101+202.gsm"),
    ],
)
def test_name_pattern_gives_metadata(tmp_path, pattern, name):
    write_directory(tmp_path, {name: "x", "other.wav": "x"})
    entry = read_entries(tmp_path, name_pattern=pattern)[name]
    assert (entry.started_at, entry.caller, entry.callee) == (EXPECTED_TIME, "101", "202")
    assert entry.fields == {"agent": "ann"}
    [warning] = read_delivery([tmp_path], DeliveryOptions(name_pattern=pattern)).warnings
    assert warning.endswith("other.wav")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name_pattern": "call"}, "must capture"),
        ({"name_pattern": "%Y%m"}, "needs all of"),
        ({"name_pattern": "%q"}, "has %q"),
        ({"name_pattern": "%Y%m%d"}, r"20261345\.wav: '2026-13-45' is not a date"),
        ({"columns": ["Party=nobody"]}, "'Party=nobody' is not HEADING=FIELD"),
    ],
)
def test_invalid_option_names_its_value(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        read_entries(write_directory(tmp_path, {"20261345.wav": "x"}), **options)


def test_legs_are_paired_unless_they_are_separate_calls(write_delivery):
    names = ["a-in", "a-out", "b_IN", "b_OUT", "c-in", "d-in", "d-out", "x/c-out"]
    log = "file,caller,start\na,1,\nb_OUT,2,\nd-in,3,2026-03-02 09:00\nd-out,4,2026-03-02 10:00"
    contents = {f"{name}.wav": "x" for name in names} | {"e-in.gsm": "x", "e-out.gsm": ""}
    recordings = read_delivery([write_delivery(contents | {"log.csv": log})]).recordings
    assert [
        ("+".join(f.path.stem for f in r.source.files), r.entry.caller) for r in recordings
    ] == [
        *[("a-in+a-out", "1"), ("b_IN+b_OUT", "2"), ("c-in", ""), ("d-in", "3"), ("d-out", "4")],
        *[("e-in", ""), ("e-out", ""), ("c-out", "")],
    ]


def test_raw_format_skips_files_of_other_formats(tmp_path):
    write_directory(tmp_path, dict.fromkeys(["a.raw", "b.gsm", "c.mp3", "d.sln"], "x"))
    recordings = read_delivery([tmp_path], DeliveryOptions(raw_format="s16le:8000:2")).recordings
    assert [r.source.path.name for r in recordings if r.source.raw_format] == ["a.raw", "d.sln"]


def test_legs_in_archive_decode_to_two_channels(tmp_path):
    legs = {"in": make_speech("core-en", 6), "out": make_speech("core-it", 6)}
    for side, samples in legs.items():
        write_audio(tmp_path / f"{side}.wav", samples)
    contents = {f"../a-{side}.wav": (tmp_path / f"{side}.wav").read_bytes() for side in legs}
    [recording] = read_delivery([write_archive(tmp_path / "a.zip", contents)]).recordings
    assert recording.source.path == tmp_path / "a.zip/a-in.wav"
    np.testing.assert_array_equal(
        decode_source(recording.source).samples, np.vstack([*legs.values()])
    )


def set_encrypted_flag(data):
    offset = data.index(b"PK\1\2") + 8
    return data[:offset] + b"\1" + data[offset + 1 :]


@pytest.mark.parametrize(
    ("modify", "limits", "message"),
    [
        (set_encrypted_flag, {}, "encrypted; unpack it with its password"),
        (lambda data: data[:-30], {}, "not a ZIP archive, or it is incomplete"),
        (lambda data: data[:40] + b"\xff" * 8 + data[48:], {}, "data in the archive is corrupt"),
        (bytes, {"MAX_MEMBER_COUNT": 0}, "1 members, and the limit is 0"),
        (bytes, {"MAX_UNPACKED_BYTES": 10}, "unpacks to 100,000 bytes"),
        (bytes, {"_RATIO_EXEMPT_BYTES": 0}, "times its size, and the limit is 100"),
    ],
)
def test_unreadable_archive_is_one_failed_input(tmp_path, monkeypatch, modify, limits, message):
    path = write_archive(tmp_path / "a.zip", {"a.sln": bytes(100_000)})
    path.write_bytes(modify(path.read_bytes()))
    for name, value in limits.items():
        monkeypatch.setattr(archives, name, value)
    [recording] = read_delivery([tmp_path]).recordings
    with pytest.raises(UnreadableAudioError, match=message):
        decode_source(recording.source)


class WatchedDirectory:
    def __init__(self, directory):
        self.directory, self.now = directory, 1_800_000_000
        self._watcher = DeliveryWatcher([directory], read_delivery, get_time=lambda: self.now)

    def write_file(self, name, content):
        (self.directory / name).write_bytes(content)
        os.utime(self.directory / name, (self.now, self.now))

    def poll_after(self, seconds=delivery_watcher.STABLE_SECONDS):
        """Poll now and after `seconds`, and return the recordings of the second poll."""
        assert self._watcher.poll().recordings == []
        self.now += seconds
        return self.poll_now()

    def poll_now(self):
        return {
            "+".join(file.path.name for file in r.source.files): r.entry.caller
            for r in self._watcher.poll().recordings
        }


def test_watcher_waits_for_finished_header_second_leg_and_final_name(tmp_path):
    watched = WatchedDirectory(tmp_path)
    assert watched.poll_after() == {}
    watched.write_file("a.wav", b"RIFF" + bytes(996))
    watched.write_file("b-in.gsm", b"x")
    watched.write_file("c.gsm.part", b"x")
    watched.write_file("d.gsm", bytes(32768))
    watched.write_file("e.gsm", b"x")
    assert watched.poll_after() == {"e.gsm": ""}
    watched.write_file("a.wav", b"RIFF" + struct.pack("<I", 992) + bytes(992))
    watched.write_file("b-out.gsm", b"x")
    assert watched.poll_after() == {"a.wav": "", "b-in.gsm+b-out.gsm": ""}
    assert watched.poll_after(delivery_watcher.INCOMPLETE_STABLE_SECONDS) == {"d.gsm": ""}
    assert watched.poll_after(1000) == {}


def test_watcher_waits_for_row_and_recovers_from_invalid_manifest(tmp_path):
    watched = WatchedDirectory(tmp_path)
    watched.write_file("a.gsm", b"x")
    watched.write_file("log.csv", b"file,caller\n")
    assert watched.poll_after() == {}
    watched.write_file("log.csv", b"file,caller\na,1,2")
    with pytest.raises(UsageError, match="row 2"):
        watched.poll_now()
    assert watched.poll_after(1000) == {}
    for caller in "101", "102":
        watched.write_file("log.csv", f"file,caller\na,{caller}\n{' ' * int(caller)}".encode())
        assert watched.poll_now() == {"a.gsm": caller}
