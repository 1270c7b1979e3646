"""Malformed archives, page tokens and names yield a correct response or a specific error."""

import base64
import json
import zipfile
from contextlib import suppress

import grpc
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tests.catalog.archives import append_member, rewrite_members
from tests.catalog.harness import CASE_NAME, expect_rpc_error

from voxskim.catalog import resources
from voxskim.catalog.archive import importing
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.engines.registry import load_engine
from voxskim.speech.arrays import pack_arrays

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture
def archive(empty, monkeypatch):
    """The archive of a case with one recording, kept small by stubbing the fitted parameters."""
    empty.upload_recording("a.wav", content=b"audio")
    fitted_key = empty.get_fitted_parameters_key(empty.admin.GetCase(name=CASE_NAME))
    empty.store.put(fitted_key, pack_arrays({}))
    engine = load_engine("classic")
    monkeypatch.setattr(resources, "load_engine", lambda *_: engine)
    return empty.supervisor.ExportCase(name=CASE_NAME)


class RollbackError(Exception):
    """Raised to roll back a successful import."""


def try_import(harness, archive, tmp_path):
    """Import `archive` and roll back. Return the imported objects, or None if it was rejected."""
    objects_before, objects = harness.read_all_objects(), None
    (path := tmp_path / "case.zip").write_bytes(
        archive
    )  # a real file raises more errors than BytesIO
    with (
        suppress(InvalidArgumentError, RollbackError),
        path.open("rb") as file,
        importing.import_case_archive(harness.catalog.resources, "copy", file) as repository,
    ):
        objects = sorted(
            map(harness.store.get, harness.store.list_keys(repository.build_object_key("")))
        )
        raise RollbackError
    assert harness.read_all_objects() == objects_before
    return objects


def test_corrupt_or_truncated_archive_is_imported_completely_or_rejected(empty, archive, tmp_path):
    expected_objects = sorted(empty.read_all_objects().values())
    central_directory_offset = archive.index(b"PK\1\2")
    assert try_import(empty, archive, tmp_path) == expected_objects

    @settings(max_examples=40)
    @given(st.integers(0, len(archive) - 1), st.integers(1, 255), st.booleans())
    @example(central_directory_offset + 8, 1, False)  # sets a member's encryption flag
    @example(central_directory_offset + 10, 4, False)  # sets its compression method to bzip2
    @example(len(archive) - 4, 64, False)  # makes the members' offsets negative
    def check_example(offset, xor_mask, truncate):
        tail = b"" if truncate else bytes([archive[offset] ^ xor_mask]) + archive[offset + 1 :]
        assert try_import(empty, archive[:offset] + tail, tmp_path) in (None, expected_objects)

    check_example()


def test_unreferenced_archive_member_is_not_stored(empty, archive, tmp_path):
    path_segments = st.sampled_from(["..", "", "setups", "1", "a\\b", ".DS_Store", "é" * 200])

    @settings(max_examples=15)
    @given(st.lists(path_segments, max_size=3).map("/".join))
    @example("setups/1/x")
    @example("setups")
    def check_example(key):
        extended_archive = (
            append_member(archive, f"objects/{key}") if key != "setups/1" else archive
        )
        assert try_import(empty, extended_archive, tmp_path) == sorted(
            empty.read_all_objects().values()
        )

    check_example()


def test_archive_value_of_wrong_type_is_rejected(empty, archive, tmp_path):
    @settings(max_examples=20)
    @given(st.sampled_from(["size", "started_at", "withheld", "state"]), JSON_VALUES)
    @example("size", 2**63)
    @example("started_at", "noon")
    def check_example(column, value):
        def set_column(line):
            return json.dumps(json.loads(line) | {column: value}).encode()

        if try_import(empty, rewrite_members(archive, "recordings.jsonl", set_column), tmp_path):
            assert isinstance(value, int)

    check_example()


def test_archive_exceeding_size_or_nesting_limits_is_rejected(empty, archive):
    key = "objects/recordings/9/audio"
    for oversized_archive in (
        append_member(archive, key, bytes(24 << 20), zipfile.ZIP_DEFLATED),
        rewrite_members(archive, "case.json", lambda _: b"[" * 100_000),
    ):
        with expect_rpc_error("INVALID_ARGUMENT"):
            empty.import_archive(oversized_archive, "copy")


def test_page_token_returns_a_page_or_is_rejected(empty):
    for name in "ab":
        empty.analyst.CreateSpeaker(parent=CASE_NAME, speaker={"display_name": name})
    token = empty.viewer.ListSpeakers(parent=CASE_NAME, page_size=1).next_page_token
    fingerprint = json.loads(base64.urlsafe_b64decode(token))[0]

    def encode_token(text):
        return base64.urlsafe_b64encode(text.encode()).decode()

    forged_tokens = (
        st.tuples(st.just(fingerprint), JSON_VALUES, JSON_VALUES).map(json.dumps).map(encode_token)
    )

    @settings(max_examples=40)
    @given(st.text() | forged_tokens)
    @example(encode_token("[" * 100_000))
    @example(encode_token(json.dumps([fingerprint, "\ud800", 1])))
    @example(encode_token(json.dumps([fingerprint, "\0", True])))
    def check_example(token):
        try:
            page = empty.viewer.ListSpeakers(parent=CASE_NAME, page_token=token).speakers
            result = "".join(speaker.display_name for speaker in page)
        except grpc.RpcError as error:
            result = error.details()
        assert result in ("ab", "b", "", "page_token is not one that this request returned.")

    check_example()


def test_recording_name_is_rejected_where_case_name_is_required(empty):
    recording = empty.upload_recording("a.wav", content=b"audio").recording
    for rpc in (empty.supervisor.EraseCase, empty.supervisor.CloseCase):
        with expect_rpc_error("INVALID_ARGUMENT"):
            rpc(name=recording)
    assert empty.search_recording_ids() == [1]


def test_oversized_input_is_rejected_with_specific_error(empty):
    for query in ({"tags": list(map(str, range(1000)))}, {"text": "\u0390" * 10_000}):
        with expect_rpc_error("INVALID_ARGUMENT"):
            empty.search_recording_ids(**query)
    speaker = {"display_name": "\ufdfa" * 256}  # each character normalizes to 18
    with expect_rpc_error("INVALID_ARGUMENT"):
        empty.analyst.CreateSpeaker(parent=CASE_NAME, speaker=speaker)
    for _ in range(40):  # gRPC drops a slightly oversized trailer only at random
        with expect_rpc_error("NOT_FOUND CASE_NOT_FOUND"):
            empty.search_recording_ids(case="cases/" + "\N{FISH}" * 999)
