"""The case and the input files on which `tools.bench.features` times each feature."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from tests.catalog.scripted_transcripts import WORD_SECONDS, run_scripted_transcription
from tools.bench.bundle import add_audio
from tools.bench.catalog import run_pending_jobs, store_seeded_voices
from tools.bench.commands import AUTHORITY_OPTIONS, run_command
from tools.bench.distinct_audio import read_distinct_copy
from tools.bench.long_recording import write_recording
from tools.bench.seeding import add_audit_entries, seed_case

from voxskim.audio.discovery import find_recordings
from voxskim.catalog.db import tables
from voxskim.client import Client
from voxskim.client.case import CaseClient
from voxskim.formats.messages import parse_resource_id
from voxskim.local.embedded import embedded
from voxskim.sample import SAMPLE

CASE_ID = "bench"
HELD_CASE_ID = "held"  # its authority covers no call of a delivery, so no job follows an upload
ENGINE = "classic"
INTERFACES = "CLI", "Python", "console"


@dataclass(frozen=True)
class Workload:
    """The sizes are the usual ones times `scale`."""

    directory: Path
    scale: int

    @property
    def recording_count(self) -> int:
        return 2000 * self.scale

    @property
    def file_count(self) -> int:
        """The recordings of a delivery, and of a bundle."""
        return 40 * self.scale

    @property
    def call_seconds(self) -> int:
        return 300 * self.scale

    @property
    def long_call_id(self) -> int:
        """The recording of `call_seconds`, which has real voices and a scripted transcript."""
        return self.recording_count + 1

    @property
    def questioned_path(self) -> Path:
        return self.directory / "questioned.wav"

    def get_delivery_path(self, interface: str) -> Path:
        return self.directory / f"delivery-{interface}.zip"


def prepare_workload(workload: Workload) -> None:
    """Write the input files, and create the cases in the data directory `VOXSKIM_HOME`."""
    calls, call_path = find_recordings(SAMPLE / "calls"), workload.directory / "call.wav"
    write_recording(call_path, calls, workload.call_seconds / 3600, channels=1)
    write_recording(workload.questioned_path, calls, 55 * workload.scale / 3600, channels=1)
    for interface in INTERFACES:
        _write_delivery(workload.get_delivery_path(interface), interface, workload.file_count)

    options = *AUTHORITY_OPTIONS, "--engine", ENGINE, "--region", "US"
    run_command("case", "create", CASE_ID, *options)
    run_command("case", "create", HELD_CASE_ID, *options, "--line", "+12025550199")
    with embedded(work=False) as server:
        catalog, case = server.catalog, CaseClient(Client(server.channel), CASE_ID)
        seed_case(catalog, CASE_ID, workload.recording_count)
        add_audit_entries(catalog, CASE_ID, workload.recording_count)
        with catalog.resources.lock_case(tables.cases.c.name == CASE_ID) as repository:
            add_audio(repository, server.home, workload.file_count)
        recording_name = case.upload_recording(call_path).recording
        run_pending_jobs(catalog)

        case.transcribe_recordings([recording_name])
        word_count = int(0.9 * workload.call_seconds / WORD_SECONDS)
        script = " ".join(f"word{index}" for index in range(word_count))
        run_scripted_transcription(catalog, {workload.long_call_id: [script]})

        items = case.list_review_queue(strongest_first=True, possible=True).iter_items(1)
        recording_ids = [parse_resource_id(item.voice.recording) for item in items]
        store_seeded_voices(catalog, case.settings, recording_ids)


def _write_delivery(path: Path, interface: str, file_count: int) -> None:
    """Write a ZIP archive of 30 s calls and their call log."""
    rows = ["file,started_at,caller,callee"]
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(file_count):
            name = f"{path.stem}-{index}.gsm"
            archive.writestr(name, read_distinct_copy(SAMPLE / "calls/call3.gsm"))
            start = (
                f"2026-03-0{1 + INTERFACES.index(interface)} {index // 60:02}:{index % 60:02}:30"
            )
            rows.append(f"{name},{start},202556{index:04},2025559000")
        archive.writestr("calls.csv", "\n".join(rows))
