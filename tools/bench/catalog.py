"""Time the catalog on a large seeded case, through gRPC, as an analyst without the supervisor role.

Usage: python -m tools.bench.catalog [--recordings N] [--engine E] [--database-url URL] [--home DIR]
"""

import argparse
import itertools
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from tools.bench.distinct_audio import read_distinct_copy
from tools.bench.seeding import SEED_PERIOD_DAYS, SEED_START_TIME, seed_case

from voxskim import v1
from voxskim.audio.decode import decode_audio
from voxskim.catalog.db import tables
from voxskim.catalog.service import Catalog
from voxskim.client import Client, read_clip
from voxskim.client.case import CaseClient
from voxskim.engines.registry import load_engine
from voxskim.infra.rpc.channels import create_channel
from voxskim.infra.rpc.identity import Identity
from voxskim.infra.rpc.server import start_server
from voxskim.infra.storage.object_store import FileSystemStore
from voxskim.sample import SAMPLE
from voxskim.speech.serialization import serialize_voices
from voxskim.speech.stages.analyze import analyze_clip
from voxskim.workers.dispatch import LocalWorkers, run_job
from voxskim.workers.registry import JOB_KINDS, WORKER_SERVICES

LARGE_CASE_NAME, EMPTY_CASE_NAME = "cases/large", "cases/empty"
PROBE_PATH = SAMPLE / "probes/core-en.wav"


@contextmanager
def start_catalog(
    data_directory: Path, database_url: str | None
) -> Iterator[tuple[Catalog, Client]]:
    store = FileSystemStore(data_directory / "objects")
    url = database_url or f"sqlite:///{data_directory}/catalog.db"
    with closing(Catalog(url, store, LocalWorkers(store), job_kinds=JOB_KINDS)) as catalog:
        catalog.migrate_database()
        interceptor = catalog.create_interceptor(
            lambda metadata: Identity("analyst", is_admin=True)
        )
        server = start_server("127.0.0.1:0", catalog.register_servicers, [interceptor])
        with Client(create_channel(server.address)) as client:
            yield catalog, client
        server.stop()


def create_benchmark_cases(
    catalog: Catalog, client: Client, recording_count: int, engine: str
) -> None:
    authority = v1.Authority(reference="benchmark")
    authority.expire_time.FromDatetime(datetime.now(UTC) + timedelta(days=30))
    case = v1.Case(authority=authority, setup=v1.Setup(engine=engine))
    grants = [v1.Grant(principal="analyst", roles=[v1.ROLE_ANALYST])]
    for name in ("large", "empty"):
        client.cases.CreateCase(v1.CreateCaseRequest(case_id=name, case=case, grants=grants))
    voice = analyze_clip(decode_audio(PROBE_PATH, PROBE_PATH.name).samples, load_engine(engine))
    seed_case(catalog, "large", recording_count, voice and voice.voiceprint)
    # With a mark, every query must also exclude privileged recordings.
    mark = v1.PrivilegeMark(speaker=f"{LARGE_CASE_NAME}/speakers/50")
    client.oversight.MarkPrivileged(v1.MarkPrivilegedRequest(parent=LARGE_CASE_NAME, mark=mark))


def store_seeded_voices(catalog: Catalog, case: v1.Case, recording_ids: Iterable[int]) -> None:
    """Give seeded recordings an object of voices, which the console's pages score."""
    samples = decode_audio(PROBE_PATH, PROBE_PATH.name).samples
    voice = analyze_clip(samples, load_engine(case.setup.engine))
    with catalog.resources.lock_case(tables.cases.c.uid == case.uid) as repository:
        for row in repository.list_rows_by_id(tables.recordings, list(recording_ids)):
            key = repository.build_object_key(row.voices_key)
            repository.store.put(key, serialize_voices([voice, voice]))


def run_pending_jobs(catalog: Catalog) -> float:
    """Run every job in this thread, and return the seconds spent in jobs that process audio."""
    audio_job_seconds = 0.0
    while leased_jobs := [
        job for service in WORKER_SERVICES for job in catalog.job_queue.lease_jobs(service, 1)
    ]:
        for job in leased_jobs:
            start_time = time.perf_counter()
            result = run_job(job, catalog.resources.store)
            audio_job_seconds += (time.perf_counter() - start_time) * (job.audio_seconds > 0)
            catalog.job_queue.complete_job(result)
    return audio_job_seconds


def measure_latency(title: str, operation: Callable[[], object], repeat_count: int = 10) -> None:
    latencies_ms = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        operation()
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
    median, p95 = np.percentile(latencies_ms, [50, 95])
    print(f"{title:<52} {median:8.2f} ms median {p95:8.2f} ms p95 of {repeat_count}", flush=True)


def measure_searches(client: Client) -> None:
    rng = np.random.default_rng(1)

    def search(order: v1.Order.ValueType = v1.ORDER_OLDEST, **query: object) -> object:
        request = v1.SearchRecordingsRequest(parent=LARGE_CASE_NAME, order=order, query=query)  # type: ignore[arg-type]
        return client.search.SearchRecordings(request)

    def search_between_dates(speakers: list[int]) -> object:
        start, end = (
            SEED_START_TIME + timedelta(days=day)
            for day in np.sort(rng.uniform(0, SEED_PERIOD_DAYS, 2))
        )
        names = [f"{LARGE_CASE_NAME}/speakers/{number}" for number in speakers]
        return search(all_of=names, period={"start_time": start, "end_time": end})

    top_speakers = [f"{LARGE_CASE_NAME}/speakers/1"]
    measure_latency(
        "Two of the top 20 speakers between dates",
        lambda: search_between_dates(rng.permutation(20)[:2] + 1),
        200,
    )
    measure_latency(
        "The two most frequent speakers between dates", lambda: search_between_dates([1, 2]), 100
    )
    measure_latency("All recordings, newest first", lambda: search(v1.ORDER_NEWEST))
    measure_latency(
        "The most frequent speaker, ranked", lambda: search(v1.ORDER_RANK, all_of=top_speakers)
    )
    measure_latency("All recordings, ranked", lambda: search(v1.ORDER_RANK), 3)
    measure_latency("All recordings, by longest turn", lambda: search(v1.ORDER_LONGEST_TURN))
    measure_latency("Without the most frequent speaker", lambda: search(none_of=top_speakers))
    measure_latency("With an unknown", lambda: search(has_unknown=True))
    measure_latency("With a proposed label", lambda: search(review=v1.Query.REVIEW_PROPOSED))
    measure_latency("A phone number", lambda: search(phone_number="+447700900007"))
    measure_latency("Text", lambda: search(text="0042"))
    measure_latency("A clip", lambda: search(v1.ORDER_RANK, clip=read_clip(PROBE_PATH)), 2)


def measure_views(client: Client) -> None:
    by_name, by_parent = {"name": LARGE_CASE_NAME}, {"parent": LARGE_CASE_NAME}
    top_speaker = f"{LARGE_CASE_NAME}/speakers/1"
    for stub, method, fields in [
        (client.search, "GetProgress", by_name),
        (client.search, "GetOverview", by_name),
        (client.search, "GetContactGraph", by_name),
        (client.search, "GetContactGraph", by_name | {"party": top_speaker}),
        (client.search, "ListPhoneNumbers", {"parent": top_speaker}),
        (client.speakers, "ListSpeakers", by_parent | {"page_size": 1000}),
        (client.unknowns, "ListUnknowns", by_parent),
        (client.unknowns, "SuggestMerges", by_parent),
        (client.unknowns, "ListAlerts", by_parent),
        (client.review, "ListReviewQueue", by_parent),
    ]:
        request, rpc = getattr(v1, f"{method}Request")(**fields), getattr(stub, method)
        title = method + " of the most frequent speaker" * (top_speaker in fields.values())
        measure_latency(title, partial(rpc, request))


def measure_changes(catalog: Catalog, client: Client) -> None:
    run_id = secrets.token_hex(4)
    for case in (EMPTY_CASE_NAME, LARGE_CASE_NAME):
        list_request = v1.ListSpeakersRequest(parent=case, page_size=1000)
        for existing_speaker in client.speakers.ListSpeakers(list_request).speakers:
            if not existing_speaker.display_name.startswith("Speaker"):  # left by an earlier run
                client.speakers.DeleteSpeaker(v1.DeleteSpeakerRequest(name=existing_speaker.name))
                run_pending_jobs(catalog)
        start_time = time.perf_counter()
        request = v1.CreateSpeakerRequest(parent=case, speaker=v1.Speaker(display_name=run_id))
        speaker = client.speakers.CreateSpeaker(request).name
        client.upload_sample(speaker, PROBE_PATH)
        run_pending_jobs(catalog)
    elapsed_seconds = time.perf_counter() - start_time
    match_count = client.speakers.GetSpeaker(v1.GetSpeakerRequest(name=speaker)).recording_count
    print(
        f"A new speaker, from upload to the last label: {elapsed_seconds:.1f} s,"
        f" found in {match_count:,} calls"
    )

    costs: dict[str, list[tuple[float, float]]] = {EMPTY_CASE_NAME: [], LARGE_CASE_NAME: []}
    for number, case in itertools.product(range(11), costs):
        start_time = time.perf_counter()
        client.upload_recording(
            case, read_distinct_copy(SAMPLE / "calls/call1.wav"), external_id=f"{run_id}-{number}"
        )
        audio_job_seconds = run_pending_jobs(catalog)
        elapsed_seconds = time.perf_counter() - start_time
        costs[case].append((elapsed_seconds, elapsed_seconds - audio_job_seconds))
    for case, case_costs in costs.items():
        total_ms, overhead_ms = 1000 * np.median(case_costs, axis=0)
        print(
            f"One more call in {case}: {total_ms:.0f} ms to its labels,"
            f" {overhead_ms:.0f} ms not on audio"
        )


def measure_transactions(catalog: Catalog) -> None:
    """On PostgreSQL, the transaction's first statement applies its settings."""

    def run_empty_transaction() -> None:
        with catalog.resources.database.begin_read():
            pass

    measure_latency("An empty transaction", run_empty_transaction, 500)


def measure_erasure(client: Client) -> None:
    """An erasure rewrites the whole database, and calls in other cases wait for parts of that."""

    def set_role(role: v1.Role.ValueType) -> None:
        grant = v1.Grant(principal="analyst", roles=[role])
        client.cases.SetGrant(v1.SetGrantRequest(parent=LARGE_CASE_NAME, grant=grant))

    set_role(v1.ROLE_SUPERVISOR)
    large_case, other_case = CaseClient(client, "large"), CaseClient(client, "empty")
    recordings = large_case.search_recordings(v1.Query()).iter_items(101)
    names = [recording.name for recording in recordings]
    for batch in names[:1], names[1:]:
        start_time, longest_seconds = time.perf_counter(), 0.0
        with ThreadPoolExecutor(1) as executor:
            erasure = executor.submit(large_case.erase_recordings, batch)
            while not wait([erasure], 0.1).done:
                search_start_time = time.perf_counter()
                other_case.search_recordings(v1.Query()).get_page(1)
                longest_seconds = max(longest_seconds, time.perf_counter() - search_start_time)
        erasure.result()
        print(
            f"Erasing {len(batch)} of the recordings: {time.perf_counter() - start_time:.1f} s;"
            f" the slowest search in another case took {longest_seconds:.2f} s"
        )
    set_role(v1.ROLE_ANALYST)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=100_000)
    parser.add_argument("--engine", default="neural")
    parser.add_argument("--database-url", help="An empty PostgreSQL database. SQLite if unset.")
    parser.add_argument(
        "--home", type=Path, help="Keeps the seeded case. The first run only seeds."
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        (data_directory := options.home or Path(temporary_directory)).mkdir(exist_ok=True)
        with start_catalog(data_directory, options.database_url) as (catalog, client):
            if not client.cases.ListCases(v1.ListCasesRequest()).cases:
                create_benchmark_cases(catalog, client, options.recordings, options.engine)
                if options.home:
                    return
            measure_searches(client)
            measure_views(client)
            measure_changes(catalog, client)
            measure_transactions(catalog)
            measure_erasure(client)


if __name__ == "__main__":
    main()
