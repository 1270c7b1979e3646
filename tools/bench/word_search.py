"""Time searches by words through gRPC, as an analyst, on a case of synthetic transcripts.

Usage: python -m tools.bench.word_search [--recordings N] [--database-url URL] [--home DIR]

Each call has two voices of 60 words. Word n of 50,000 occurs with a frequency proportional to 1/n,
as in natural language, and so does speaker n of 100.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
from tools.bench.catalog import start_catalog

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.db import tables
from voxskim.catalog.db.blobs import serialize_turns
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.service import Catalog
from voxskim.catalog.speakers.enrollment import insert_speaker
from voxskim.catalog.transcripts.terms import format_terms, join_voice_terms
from voxskim.client import Client
from voxskim.speech.voice import Turn

CASE_NAME = "cases/words"
WORDS_PER_VOICE = 60
VOCABULARY_SIZE = 50_000
SPEAKER_COUNT = 100
FUNCTION_WORD_COUNT = 100  # the most frequent words, which are 45% of all that is said

_BATCH_SIZE = 2000
_CALL_INTERVAL_US = 300 * clock.MICROSECONDS_PER_SECOND
_START_TIME_US = round(datetime(2026, 1, 1, tzinfo=UTC).timestamp() * clock.MICROSECONDS_PER_SECOND)
# Formatting this is several times as fast as encoding JSON.
_WORDS_TEMPLATE = "[{}]".format(
    ",".join(f'[{index / 2},{index / 2 + 0.4},"%s",0.9,0]' for index in range(WORDS_PER_VOICE))
)
_UNTYPED_VOICE_TRANSCRIPTS = sa.table(
    tables.voice_transcripts.name, *map(sa.column, tables.voice_transcripts.c.keys())
)


def build_vocabulary() -> list[str]:
    rng = np.random.default_rng(0)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    choices = rng.choice(syllables, (2 * VOCABULARY_SIZE, 4)).tolist()
    words = dict.fromkeys("".join(row[: 2 + index % 3]) for index, row in enumerate(choices))
    return list(words)[:VOCABULARY_SIZE]


def sample_zipf(rng: np.random.Generator, start: int, stop: int, shape: Any) -> Any:
    """Sample indices from `start` to `stop`, each with a weight of 1 / (index + 1)."""
    weights = 1 / np.arange(start + 1, stop + 1)
    return start + rng.choice(stop - start, shape, p=weights / weights.sum())


def seed_case(catalog: Catalog, client: Client, recording_count: int) -> None:
    authority = v1.Authority(reference="benchmark")
    authority.expire_time.FromDatetime(datetime.now(UTC) + timedelta(days=30))
    case = v1.Case(authority=authority, setup=v1.Setup(engine="classic"))
    grants = [v1.Grant(principal="analyst", roles=[v1.ROLE_ANALYST])]
    client.cases.CreateCase(v1.CreateCaseRequest(case_id="words", case=case, grants=grants))
    rng, vocabulary = np.random.default_rng(1), np.array(build_vocabulary(), object)
    with catalog.resources.lock_case(tables.cases.c.name == "words") as repository:
        for number in range(1, SPEAKER_COUNT + 1):
            insert_speaker(repository, v1.Speaker(display_name=f"Speaker {number}"))
        for offset in range(0, recording_count, _BATCH_SIZE):
            voice_count = 2 * min(_BATCH_SIZE, recording_count - offset)
            words = vocabulary[sample_zipf(rng, 0, VOCABULARY_SIZE, (voice_count, WORDS_PER_VOICE))]
            speaker_ids = 1 + sample_zipf(rng, 0, SPEAKER_COUNT, voice_count)
            _insert_calls(repository, offset + 1, speaker_ids.tolist(), words.tolist())
        # With a withheld recording, every query must also exclude those.
        repository.update_rows(tables.recordings, tables.recordings.c.id == 1, withheld=True)
    if not catalog.resources.database.is_sqlite:  # as autovacuum would have by now
        with catalog.resources.database.begin_read() as connection:
            connection.rollback()  # VACUUM cannot run in a transaction
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql("VACUUM ANALYZE recordings, voices, transcripts")
            connection.exec_driver_sql("ANALYZE voice_transcripts")


def _insert_calls(
    repository: CaseRepository, first_id: int, speaker_ids: list[int], words: list[list[str]]
) -> None:
    """Insert one recording for every two voices. `words` and `speaker_ids` are by voice."""
    terms = list(map(format_terms, words))
    recording_rows, transcript_rows, voice_rows, word_rows = [], [], [], []
    turns = serialize_turns([Turn(0, WORDS_PER_VOICE / 2)])
    for index, speaker_id in enumerate(speaker_ids):
        recording_id, position = first_id + index // 2, index % 2
        key = {"recording_id": recording_id}
        voice_id = 2 * recording_id + position
        voice_rows.append(
            key
            | dict.fromkeys(["seconds", "longest_turn", "snr", "llr"], 20)
            | {"id": voice_id, "position": position, "channel": 0, "turns": turns}
            | {"state": v1.Voice.STATE_PROPOSED, "label": speaker_id}
        )
        word_rows.append(
            key
            | {"case_id": repository.case.id, "voice_id": voice_id, "language": "en"}
            | {"terms": terms[index], "words": _WORDS_TEMPLATE % tuple(words[index])}
        )
        if position == 0:
            recording_terms = join_voice_terms(terms[index : index + 2])
            transcript_rows.append(key | {"revision": 1, "terms": recording_terms})
            start_time_us = _START_TIME_US + recording_id * _CALL_INTERVAL_US
            recording_rows.append(
                dict.fromkeys(["identity", "sha256"], f"{recording_id:064x}")
                | dict.fromkeys(["sender", "external_id", "original_key"], "seeding")
                | dict.fromkeys(["started_at", "created_at"], start_time_us)
                | {"id": recording_id, "size": 1, "state": v1.Recording.STATE_LABELLED}
                | {"transcribed": True, "call_id": recording_id}
            )
    repository.insert_rows(tables.recordings, recording_rows)
    repository.insert_rows(tables.voices, voice_rows)
    repository.insert_rows(tables.transcripts, transcript_rows)
    repository.connection.execute(_UNTYPED_VOICE_TRANSCRIPTS.insert(), word_rows)


def build_query_generators() -> Mapping[str, Callable[[], dict[str, Any]]]:
    """Return the kinds of query. Words are drawn as often as they are said."""
    rng, vocabulary = np.random.default_rng(2), build_vocabulary()

    def draw_word(start: int = FUNCTION_WORD_COUNT, stop: int = VOCABULARY_SIZE) -> str:
        return vocabulary[sample_zipf(rng, start, stop, None)]

    def draw_function_word() -> str:
        return draw_word(0, FUNCTION_WORD_COUNT)

    return {
        "One word": lambda: {"says": draw_word()},
        "A function word and a word": lambda: {"says": f"{draw_function_word()} {draw_word()}"},
        "A phrase of those": lambda: {"says": f'"{draw_function_word()} {draw_word()}"'},
        "A prefix of five letters": lambda: {"says": f"{draw_word()[:5]}*"},
        "Two alternatives": lambda: {"says": f"{draw_word()} OR {draw_word()}"},
        "One word, said by a speaker": lambda: {
            "says": draw_word(),
            "said_by": f"{CASE_NAME}/speakers/{1 + sample_zipf(rng, 0, SPEAKER_COUNT, None)}",
        },
    }


def measure_searches(client: Client, repeat_count: int) -> None:
    def measure(query: dict[str, Any]) -> tuple[float, float, int]:
        request = v1.SearchRecordingsRequest(parent=CASE_NAME, query=v1.Query(**query))
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        match_count = client.search.SearchRecordings(request).total_size
        cpu_ms = 1000 * (time.process_time() - start_cpu_time)
        return 1000 * (time.perf_counter() - start_time), cpu_ms, match_count

    def print_summary(title: str, samples: list[tuple[float, float, int]]) -> None:
        median, p95 = np.percentile(samples, [50, 95], axis=0)
        print(
            f"{title:<30} {median[0]:6.1f} ms median {p95[0]:6.1f} ms p95 of {len(samples)};"
            f" CPU of this process {p95[1]:6.1f} ms p95; {p95[2]:,.0f} matches p95",
            flush=True,
        )

    all_samples = []
    for title, generate_query in build_query_generators().items():
        measure(generate_query())  # compiles the statement
        samples = [measure(generate_query()) for _ in range(repeat_count)]
        print_summary(title, samples)
        all_samples += samples
    print_summary("All of these", all_samples)
    query = {"says": build_vocabulary()[0]}
    print_summary("The most frequent word alone", [measure(query) for _ in range(3)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=50, help="Searches of each kind.")
    parser.add_argument("--database-url", help="An empty PostgreSQL database. SQLite if unset.")
    parser.add_argument("--home", type=Path, help="Keeps the seeded case for another run.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        (data_directory := options.home or Path(temporary_directory)).mkdir(exist_ok=True)
        with start_catalog(data_directory, options.database_url) as (catalog, client):
            if not client.cases.ListCases(v1.ListCasesRequest()).cases:
                seed_case(catalog, client, options.recordings)
            measure_searches(client, options.repeats)


if __name__ == "__main__":
    main()
