"""Search by words: its syntax, its normalization, its hits and who may find what."""

import random

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    POSTGRESQL_URL,
    RECORDING_1,
    SPEAKER_EN,
    SPEAKER_FR,
    SPEAKER_IT,
    expect_rpc_error,
)
from tests.catalog.scripted_transcripts import (
    LABELLING_SERVICES,
    WORD_SECONDS,
    run_scripted_transcription,
    transcribe_scripted_calls,
)

from voxskim.catalog.transcripts.terms import extract_terms
from voxskim.catalog.transcripts.word_query import parse_word_query
from voxskim.catalog.transcripts.words import iter_matching_ranges

EXPECTED_IDS_BY_QUERY = {
    "money": [1, 2],
    "MONEY harbour": [1, 2],
    "money tonight": [1],
    "money minuit": [1],  # by two voices
    '"bring money"': [2],
    "\u201cbring the money\u201d": [1],
    '"money bring"': [],
    '"tonight le"': [],  # a phrase does not span voices
    "harb": [],
    "harb*": [1, 2],
    '"the old harb*"': [1],
    '"the harb"*': [2],
    "(minuit OR harb*)": [1, 2],
    '"the h* "': [2],
    "*harb": [],
    "ng*": [],  # on PostgreSQL, "bring the" has a lexeme that contains "ng"
    "tonight OR tomorrow": [1, 2],
    'closed tonight OR "money tomorrow"': [2],
    "CAFE hotel": [1],
    "ежик": [2],
    "strasse lodz": [2],
    "北京": [3],
    "天在北": [3],  # across the recognizer's word boundaries
    "京北": [],
    "don\u2019t": [3],
    # Neither database's operators are operators here.
    "NEAR AND": [3],
    "near or and": [3],
    "OR": [3],
    "say OR": [3],
    "money NOT tonight": [],
    "money -tonight": [1],
    "!money & (harbour):": [1, 2],
    "terms:money": [],
    '^money "tonight': [1],
    "100%": [3],
    "m_ney": [],
    "'; DROP TABLE transcripts; --\\": [],
}


@pytest.fixture
def transcribed(full):
    return transcribe_scripted_calls(full)


def test_query_syntax_and_normalization(transcribed):
    actual = {says: transcribed.search_recording_ids(says=says) for says in EXPECTED_IDS_BY_QUERY}
    assert actual == EXPECTED_IDS_BY_QUERY
    for says in ('"" * ?', " OR ".join(f"w{number}" for number in range(51))):
        with expect_rpc_error("INVALID_ARGUMENT"):
            transcribed.search_recording_ids(says=says)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("İSTANBUL\u2019da", ["istanbul", "da"]),
        ("ΟΔΌΣ οδός", ["οδοσ", "οδοσ"]),
        ("كَتَبَ ٣", ["كتب", "3"]),
        ("हिन्दी", ["हिन्दी"]),
        ("ｶﾞス", ["ガ", "ス"]),
        ("돈을", ["돈", "을"]),
        ("iPhone手机", ["iphone", "手", "机"]),
        ("co\u00adoperate \u00a6 a_b", ["cooperate", "a", "b"]),
        ("Acme\u2122 1\u00bd m\u00b2", ["acme", "tm", "1", "1", "2", "m2"]),
        ("o\u02bbzbek a\u200bb 1\ufe0f\u20e3", ["o", "zbek", "a", "b", "1"]),
    ],
)
def test_extract_terms(text, expected):
    assert extract_terms(text) == expected


def test_matching_ranges_skip_empty_words_and_merge_overlaps():
    texts = ["", "a", "a-b", "", "c", "...", "ab", "a"]

    def find_ranges(says, stored_terms=" a a b c ab a "):
        return list(iter_matching_ranges(parse_word_query(says), texts, stored_terms))

    assert find_ranges("a") == [range(1, 2), range(2, 3), range(7, 8)]
    assert find_ranges('"b c" "c a*"') == [range(2, 7)]
    assert find_ranges("extra", " a a b c ab a extra ") == []


def test_hits_have_time_context_and_speaker(transcribed):
    response = transcribed.viewer.SearchRecordings(parent=CASE_NAME, query={"says": "money"})
    first, second = response.hits
    voice = transcribed.find_voice(1, "core-en")
    assert (first.recording, first.voice, first.party) == (RECORDING_1, voice.name, voice.party)
    assert (first.before, first.text) == ("Bring the ", "Money")
    assert first.after == " to the old harbour tonight."
    expected_start = voice.turns[0].start_seconds + 2 * WORD_SECONDS
    assert first.turn.start_seconds == pytest.approx(expected_start, abs=0.001)
    assert (first.doubtful, second.doubtful, first.corrected) == (True, False, False)
    assert response.untranscribed_count == 2

    [hit] = transcribed.viewer.SearchRecordings(parent=CASE_NAME, query={"says": "北京"}).hits
    assert (hit.before, hit.text, hit.after) == ("我们明天在", "北京", "见面。")


def test_said_by_follows_the_current_label(transcribed):
    def search(says, speaker):
        return transcribed.search_recording_ids(says=says, said_by=speaker)

    assert search("money", SPEAKER_EN) == [1]
    assert search("money", SPEAKER_IT) == [2]
    assert search("money", SPEAKER_FR) == []
    assert search("money minuit", SPEAKER_EN) == []
    transcribed.review_label(transcribed.find_voice(1, "core-en"), "CONFIRM", SPEAKER_IT)
    assert search("money", SPEAKER_EN) == []
    assert search("money", SPEAKER_IT) == [1, 2]
    assert run_scripted_transcription(transcribed.catalog) == []


def test_phrase_is_found_late_in_a_long_transcript(full):
    """PostgreSQL's own positions end at 16,383, and at 256 for one lexeme."""
    tokens = random.Random(1).choices(["yes", "no", "maybe"], k=17_000)
    full.analyst.TranscribeRecordings(parent=CASE_NAME, names=[RECORDING_1])
    run_scripted_transcription(full.catalog, {1: [" ".join([*tokens, "yes", "finally", "no"])]})
    assert full.search_recording_ids(says='"yes finally no"') == [1]
    assert full.search_recording_ids(says='"no finally yes"') == []


@pytest.mark.skipif(not POSTGRESQL_URL, reason="needs VOXSKIM_TEST_DATABASE_URL")
def test_postgresql_keeps_terms_out_of_line_and_erases_them(full):
    def fetch_values(statement):
        with full.database.begin_write() as connection:
            connection.exec_driver_sql("ANALYZE transcripts; CHECKPOINT")
            return connection.exec_driver_sql(statement).scalars().all()

    select_files_with_term = (
        "SELECT relname FROM pg_class WHERE position('quillfeather'::bytea IN"
        " pg_read_binary_file(pg_relation_filepath(oid))) > 0"
    )
    tokens = [f"{number**5:x}" for number in range(60)]  # too short for TOAST without the padding
    full.analyst.TranscribeRecordings(parent=CASE_NAME, names=[RECORDING_1])
    run_scripted_transcription(full.catalog, {1: [" ".join(["quillfeather", *tokens])]})
    assert fetch_values("SELECT pg_column_toast_chunk_id(terms) > 0 FROM transcripts") == [True]
    assert "transcripts_by_lexemes" in fetch_values(select_files_with_term)
    full.supervisor.EraseRecording(name=RECORDING_1)
    assert fetch_values(select_files_with_term) == []


def test_words_do_not_cross_cases(transcribed):
    transcribed.create_case("other")
    transcribed.upload_recording("call1.wav", "cases/other")
    transcribed.run_pending_jobs(LABELLING_SERVICES)
    assert transcribed.search_recording_ids(case="cases/other", says="money") == []
    transcribed.analyst.TranscribeResults(parent="cases/other")
    run_scripted_transcription(transcribed.catalog, {1: ["elsewhere"]})
    assert transcribed.search_recording_ids(case="cases/other", says="elsewhere") == [1]
    assert transcribed.search_recording_ids(says="elsewhere") == []


def test_privileged_words_are_withheld(transcribed):
    transcribed.mark_privileged(recording=RECORDING_1)
    response = transcribed.viewer.SearchRecordings(parent=CASE_NAME, query={"says": "tonight"})
    assert (response.total_size, list(response.hits)) == (0, [])
    assert transcribed.viewer.GetTranscriptionProgress(parent=CASE_NAME).done_count == 2
    with expect_rpc_error("NOT_FOUND"):
        transcribed.viewer.GetTranscript(name=RECORDING_1)
    assert transcribed.search_recording_ids(transcribed.supervisor, says="tonight") == [1]
    assert transcribed.supervisor.GetTranscript(name=RECORDING_1).privileged


def test_words_are_withheld_until_scored_against_privileged_speakers(full):
    full.mark_privileged(speaker=SPEAKER_FR)
    full.run_pending_jobs(LABELLING_SERVICES)
    full.update_case(transcribe=True)
    content = full.supervisor.StreamAudio(name=RECORDING_1, end_seconds=20)
    name = full.upload_recording("new.wav", content=content).recording
    full.run_pending_jobs(["ingest", "features"])
    assert 6 in run_scripted_transcription(full.catalog, {6: ["confidential"]})
    assert full.search_recording_ids(says="confidential") == []
    with expect_rpc_error("FAILED_PRECONDITION NOT_READY"):
        full.viewer.GetTranscript(name=name)
    assert full.search_recording_ids(full.supervisor, says="confidential") == [6]
