"""The syntax of a search by words: `word`, `"a phrase"`, `prefix*` and `this OR that`.

Everything else is text. A parsed query holds only terms, which consist of letters, marks and
digits, so nothing that a user types reaches a database as syntax.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from voxskim.catalog.errors import InvalidArgumentError, validate_text
from voxskim.catalog.transcripts.terms import extract_terms, format_terms

_MAX_QUERY_LENGTH = 1024  # characters
_MAX_PHRASE_COUNT = 50
_TOKEN_PATTERN = re.compile(r'"[^"]*"\*?|[^\s"]+')
_QUOTE_TRANSLATION = str.maketrans(dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\uff02", '"'))
_OR_OPERATOR = "OR"


class Phrase(NamedTuple):
    """Consecutive terms of one voice."""

    terms: tuple[str, ...]
    is_prefix: bool  # whether the last term matches any term that starts with it

    @property
    def substring(self) -> str:
        """The text that stored terms contain if and only if they have this phrase."""
        text = format_terms(self.terms)
        return text.rstrip() if self.is_prefix else text


type Clause = tuple[Phrase, ...]
"""Alternatives, of which one has to occur."""


@dataclass(frozen=True)
class WordQuery:
    clauses: tuple[Clause, ...]  # all have to occur in a recording

    @property
    def phrases(self) -> list[Phrase]:
        return [phrase for clause in self.clauses for phrase in clause]

    def matches_all_clauses(self, stored_terms: str) -> bool:
        return all(
            any(phrase.substring in stored_terms for phrase in clause) for clause in self.clauses
        )

    def matches_any_phrase(self, stored_terms: str) -> bool:
        return any(phrase.substring in stored_terms for phrase in self.phrases)


def parse_word_query(text: str, field: str = "says") -> WordQuery:
    """Parse `text`. `field` names it in the `InvalidArgumentError` for a query without terms."""
    text = validate_text(text, field, _MAX_QUERY_LENGTH)
    tokens = list(_iter_tokens(text))
    if not tokens:
        raise InvalidArgumentError(f"{field} is {text!r}, which has no letter or digit.")
    clauses: list[list[Phrase]] = []
    is_alternative = False
    for index, (token, phrase) in enumerate(tokens):
        if token == _OR_OPERATOR and clauses and not is_alternative and index + 1 < len(tokens):
            is_alternative = True
        elif is_alternative:
            clauses[-1].append(phrase)
            is_alternative = False
        else:
            clauses.append([phrase])
    query = WordQuery(tuple(dict.fromkeys(map(tuple, clauses))))
    if len(query.phrases) > _MAX_PHRASE_COUNT:
        raise InvalidArgumentError(
            f"{field} has {len(query.phrases)} words or phrases. The limit is {_MAX_PHRASE_COUNT}."
        )
    return query


def _iter_tokens(text: str) -> Iterator[tuple[str, Phrase]]:
    for token in _TOKEN_PATTERN.findall(text.translate(_QUOTE_TRANSLATION)):
        if terms := extract_terms(token):
            _, asterisk, suffix = token.rpartition("*")
            yield token, Phrase(tuple(terms), bool(asterisk) and not extract_terms(suffix))
