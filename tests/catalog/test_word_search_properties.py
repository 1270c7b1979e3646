"""Seeded property tests of search text, on the parser and on the database's word index."""

import random
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tests.catalog.harness import CASE_NAME, RECORDING_1, SPEAKER_EN, expect_rpc_error
from tests.catalog.scripted_transcripts import run_scripted_transcription

from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.transcripts.terms import extract_terms
from voxskim.catalog.transcripts.word_query import Phrase, parse_word_query

# Words that share prefixes and suffixes, are operators somewhere, or have no term or several.
VOCABULARY = [
    *["a", "ab", "abc", "cab", "OR", "and", "NOT", "near", "7", "l'été", "Straße", "x" * 120],
    *["...", "北京", "京", "돈을", "हिन्दी", "ก่อน", "\U00020bb7", "\ufdfa"],
]
SYNTAX = [*"\"*'\\%_&|!:()+-^<>{},;\u00a6\u201c\u00ab\u200b\u0301\n ", " ", " OR ", ":*", "<->"]
ARBITRARY_TEXTS = st.lists(
    st.sampled_from(VOCABULARY)
    | st.sampled_from(SYNTAX)
    | st.characters(codec="utf-8", exclude_characters="\0"),
    max_size=10,
).map("".join)
RNG = random.Random(0)
SCRIPTS = {
    recording_id: [" ".join(RNG.choices(VOCABULARY, k=12)) for _ in range(2)]
    for recording_id in (1, 2, 3)
}


@st.composite
def generate_phrase(draw):
    """Return the text and the `Phrase` of some words, which usually follow each other somewhere."""
    words = draw(st.sampled_from([text for texts in SCRIPTS.values() for text in texts])).split()
    start = draw(st.integers(0, len(words) - 1))
    words = draw(st.just(words[start:]) | st.permutations(words))[: draw(st.integers(1, 3))]
    text, is_prefix = " ".join(words), draw(st.booleans())
    if is_prefix:
        text = text[: draw(st.integers(1, len(text)))]
    text = text if extract_terms(text) else "a"
    typed_text = draw(st.sampled_from([text, text.upper(), unicodedata.normalize("NFD", text)]))
    template = draw(st.sampled_from(['"{}{}"', '"{}"{}', "\u00ab {}{} \u00bb"]))
    phrase = Phrase(tuple(extract_terms(text)), is_prefix)
    return template.format(typed_text, "*" * is_prefix), phrase


def format_query(clauses):
    return " ".join(" OR ".join(text for text, _ in clause) for clause in clauses)


CLAUSES = st.lists(
    st.lists(generate_phrase(), min_size=1, max_size=2), min_size=1, max_size=2
).filter(lambda clauses: len(format_query(clauses)) <= 1024)


def contains_phrase(text, phrase):
    """The reference: it compares lists of terms, and uses neither an index nor substrings."""
    terms, (*head, last) = extract_terms(text), phrase.terms
    return any(
        terms[index - len(head) : index] == head
        and (term.startswith(last) if phrase.is_prefix else term == last)
        for index, term in enumerate(terms)
        if index >= len(head)
    )


def list_expected_ids(query, scripts):
    return [
        recording_id
        for recording_id, texts in scripts.items()
        if all(
            any(contains_phrase(text, phrase) for text in texts for phrase in clause)
            for clause in query.clauses
        )
    ]


@settings(max_examples=50)
@given(ARBITRARY_TEXTS)
def test_terms_are_normalized_and_hold_no_syntax(text):
    terms = extract_terms(text)
    assert all(unicodedata.category(character)[0] in "LMN" for character in "".join(terms))
    assert extract_terms(unicodedata.normalize("NFD", text)) == terms
    assert [term for word in text.split() for term in extract_terms(word)] == terms


@settings(max_examples=50)
@given(CLAUSES)
def test_parser_recovers_the_clauses(clauses):
    expected = dict.fromkeys(tuple(phrase for _, phrase in clause) for clause in clauses)
    assert parse_word_query(format_query(clauses)).clauses == tuple(expected)


@pytest.fixture
def transcribed_harness(full):
    names = [f"{CASE_NAME}/recordings/{recording_id}" for recording_id in SCRIPTS]
    full.analyst.TranscribeRecordings(parent=CASE_NAME, names=names)
    run_scripted_transcription(full.catalog, SCRIPTS)
    return full


def test_search_agrees_with_the_reference(transcribed_harness):
    voices = transcribed_harness.viewer.GetRecording(name=RECORDING_1).voices
    voice_index = [voice.party.name for voice in voices].index(SPEAKER_EN)
    first_recording_by_speaker = {1: [SCRIPTS[1][voice_index]]}

    @settings(max_examples=25)
    @given(CLAUSES.map(format_query) | ARBITRARY_TEXTS)
    @example("\ufdfa" * 1024)  # the most terms that a phrase can have
    @example(" OR ".join(f'"{"\ufdfa" * 10}{number}*"' for number in range(49)) + " OR a")
    @example("\U00010400" * 1024)  # the longest term in bytes
    def check_example(says):
        try:
            query = parse_word_query(says)
        except InvalidArgumentError:
            if says:
                with expect_rpc_error("INVALID_ARGUMENT"):
                    transcribed_harness.search_recording_ids(says=says)
            return
        response = transcribed_harness.viewer.SearchRecordings(
            parent=CASE_NAME, query={"says": says}
        )
        names = [recording.name for recording in response.recordings]
        expected_ids = list_expected_ids(query, SCRIPTS)
        assert sorted(names) == [f"{CASE_NAME}/recordings/{number}" for number in expected_ids]
        assert list(dict.fromkeys(hit.recording for hit in response.hits)) == names
        for hit in response.hits:
            assert any(contains_phrase(hit.text, phrase) for phrase in query.phrases)
        said_ids = transcribed_harness.search_recording_ids(says=says, said_by=SPEAKER_EN)
        assert (1 in said_ids) == bool(list_expected_ids(query, first_recording_by_speaker))

    check_example()
