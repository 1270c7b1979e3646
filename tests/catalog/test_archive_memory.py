"""Archives whose members would take much more memory than the file's size."""

import io
import json
import random
import tracemalloc
import zipfile

import numpy as np
import pytest
from tests.catalog.archives import append_member, rewrite_members
from tests.catalog.harness import CASE_NAME

from voxskim.catalog.archive import members
from voxskim.catalog.archive.importing import import_case_archive
from voxskim.catalog.errors import InvalidArgumentError

PADDING = random.Random(0).randbytes(1 << 20)  # keeps the whole file's compression ratio legal


def build_compressed_arrays():
    file = io.BytesIO()
    np.savez_compressed(file, zeros=np.zeros(24 << 20, np.uint8), padding=np.frombuffer(PADDING))
    return file.getvalue()


def replace_member(archive, name, content):
    archive = append_member(rewrite_members(archive, name, lambda _: None), "padding", PADDING)
    return append_member(archive, name, content, zipfile.ZIP_DEFLATED)


def measure_rejected_import(harness, archive, expected_message):
    """Return the peak of allocated bytes."""
    tracemalloc.start()
    try:
        with (
            pytest.raises(InvalidArgumentError, match=expected_message),
            import_case_archive(harness.catalog.resources, "copy", io.BytesIO(archive)),
        ):
            pass
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "build_content", "expected_message"),
    [
        ("case.json", lambda: b"[" + b"[]," * 20_000_000, "case.json has over 4194304 bytes"),
        ("case.json", lambda: b"[" + b"[]," * 1_000_000, "case.json is not a JSON object"),
        ("case.json", lambda: b'{"a":' * 100_000, "case.json is not valid JSON"),
        (
            "rows/notes.jsonl",
            lambda: b'{"a":[' + b"[]," * 3_000_000,
            "notes.jsonl has over 4000000",
        ),
        ("objects/recordings/1/peaks", lambda: bytes(24 << 20), "peaks unpacks to 25165824"),
        ("objects/setups/1", build_compressed_arrays, "setups/1 unpacks to"),
    ],
)
def test_oversized_member_is_rejected_before_it_is_parsed(
    empty, name, build_content, expected_message
):
    archive = replace_member(empty.supervisor.ExportCase(name=CASE_NAME), name, build_content())
    assert measure_rejected_import(empty, archive, expected_message) < 40 << 20


def test_many_large_rows_are_not_in_memory_together(full, monkeypatch):
    monkeypatch.setattr(members, "BATCH_BYTES", 50_000)
    archive = full.supervisor.ExportCase(name=CASE_NAME)
    template = {"kind": "speakers"}
    lines = [
        json.dumps(template | {"subject_id": index, "voice_ids": [[]] * 10_000})
        for index in range(40)
    ]
    archive = replace_member(archive, "rows/tombstones.jsonl", "\n".join(lines).encode())
    # Together, the 400,000 lists take 25 MB.
    assert measure_rejected_import(full, archive, "tombstones.voice_ids has an invalid") < 15 << 20
