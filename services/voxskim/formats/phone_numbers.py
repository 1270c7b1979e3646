"""Parsing, normalization and matching of phone numbers.

`phonenumbers` is imported on use, because every case command imports this module at start-up.
"""

import re
import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from voxskim.errors import UsageError

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

_DIAL_STRING_PATTERN = re.compile(
    r"\(?\+?[\d\s().,/'\u2010-\u2015\u2212-]+(?:(?:x|ext\.?|;ext=)\s*\d+)?"
)
_NANP_PATTERN = re.compile(r"(\+1|1?)([2-9]\d{9})", re.ASCII)
_NAME_ADDRESS_PATTERN = re.compile(r"(?P<name>.*)<(?P<address>[^<>]*)>(?:\s*;[^<>]*)?", re.DOTALL)
_URI_PATTERN = re.compile(r"(?:(?:tel|sips?|callto):|(?=[^@]*@))(?P<user>[^@;:?]+)[^<>]*")
_DIGIT_RUN_PATTERN = re.compile(r"\d+(?:[\s().\u2010-\u2015\u2212-]{1,3}\d+)*")
_HOST_PATTERN = re.compile(r"@[^\s>]*")
_MAX_EXTENSION_DIGITS = 5
_MIN_INTERNATIONAL_DIGITS = 11  # a shorter number may be a national one
_MIN_SUFFIX_DIGITS = _MAX_EXTENSION_DIGITS + 1  # a shorter number matches only itself


def validate_phone_region(region: str) -> str:
    """Return a country's two-letter code in upper case."""
    import phonenumbers

    if region.upper() not in phonenumbers.SUPPORTED_REGIONS:
        raise UsageError(f"There is no phone region {region!r}. Give a country's code, such as US.")
    return region.upper()


def normalize_phone_number(text: str, region: str | None = None) -> str:
    """Return the number in E.164, reading one without a country code as dialled in `region`.

    `text` may have a display name, and may be a `sip:` or `tel:` URI. If the number has no E.164
    form, as for an extension, its digits are returned. Other text, such as "anonymous", is
    returned in lower case. The function is idempotent.
    """
    # The most common form in a call log, at a hundredth of the parser's cost.
    if (match := _NANP_PATTERN.fullmatch(text)) and (match[1] == "+1" or region in ("US", "CA")):
        return f"+1{match[2]}"
    visible = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    text = _extract_address("".join(visible).strip().lower())
    if not _is_dial_string(text):
        return text
    import phonenumbers

    dial_string = re.split("[;ex]", text)[0]
    digits = phonenumbers.normalize_digits_only(dial_string)
    if "+" in dial_string:
        return _format_best_candidate([_parse_number(f"+{digits}", None)]) or f"+{digits}"
    if len(digits) <= _MAX_EXTENSION_DIGITS:
        return digits

    # A spreadsheet drops the plus sign. Most countries dial 00 in its place.
    international = _parse_number(f"+{digits.removeprefix('00')}", None)
    if len(digits) < _MIN_INTERNATIONAL_DIGITS or not (
        international and phonenumbers.is_valid_number(international)
    ):
        international = None
    return _format_best_candidate([_parse_number(digits, region), international]) or digits


def get_phone_region(number: str) -> str | None:
    """Return the main region of a normalized number's country code."""
    import phonenumbers

    parsed = _parse_number(number, None)
    return phonenumbers.region_code_for_country_code(parsed.country_code or 0) if parsed else None


def are_phone_numbers_matching(first: str, second: str) -> bool:
    """Return whether the two texts may denote the same line, in any region.

    They do if one national number ends with the other, which disregards country codes, trunk
    prefixes and the digits dialled for an outside line. Extensions and names must be equal.
    """
    return any(
        first_form == second_form
        or (_is_suffix_comparable(first_form) and second_form.endswith(first_form))
        or (_is_suffix_comparable(second_form) and first_form.endswith(second_form))
        for first_form in _list_match_forms(first)
        for second_form in _list_match_forms(second)
    )


def list_phone_match_keys(text: str) -> set[str]:
    """Return keys for an index. Two matching numbers have at least one key in common."""
    return {
        form[-_MIN_SUFFIX_DIGITS:] if form.isdecimal() else form for form in _list_match_forms(text)
    }


def is_phone_address(text: str) -> bool:
    """Return whether `text` has a number or a SIP address, as opposed to only a name."""
    return any(form.isdecimal() or "@" in form for form in _list_match_forms(text))


@lru_cache(maxsize=1 << 14)
def _list_match_forms(text: str) -> frozenset[str]:
    """Return the national numbers in `text` without leading zeros, and any text that is none."""
    normalized = normalize_phone_number(text)
    if _is_dial_string(normalized):
        return frozenset(_list_national_numbers(normalized))
    import phonenumbers

    # Free text, such as `SIP/trunk/2025550172` or `*67 202 555 0172`, may contain numbers.
    forms = {normalized} - {""}
    for run in _DIGIT_RUN_PATTERN.findall(_HOST_PATTERN.sub("", normalized)):
        for digits in map(phonenumbers.normalize_digits_only, [run, *re.split(r"\D+", run)]):
            if len(digits) >= _MIN_SUFFIX_DIGITS:
                forms |= _list_national_numbers(normalize_phone_number(digits))
    return frozenset(forms)


def _list_national_numbers(normalized: str) -> set[str]:
    import phonenumbers

    digits = normalized.removeprefix("+")
    if len(digits) < _MIN_SUFFIX_DIGITS:
        return {digits}
    spellings = [digits]
    if number := _parse_number(normalized, None):
        # The national format has digits of its own in some countries, as for Argentine mobiles.
        national = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
        spellings += [str(number.national_number), phonenumbers.normalize_digits_only(national)]
    return {digits} | set(filter(_is_suffix_comparable, (text.lstrip("0") for text in spellings)))


def _is_suffix_comparable(form: str) -> bool:
    return form.isdecimal() and len(form) >= _MIN_SUFFIX_DIGITS


def _is_dial_string(text: str) -> bool:
    return bool(_DIAL_STRING_PATTERN.fullmatch(text) and re.match(r"[^;ex]*\d", text))


def _extract_address(text: str) -> str:
    """Return the number in `"Name" <sip:NUMBER@host>` or a part of it. Keep other addresses."""
    candidates = [text]
    if match := _NAME_ADDRESS_PATTERN.fullmatch(text):
        # Where the address is withheld, some exchanges put the number in the display name.
        candidates = [match["address"].strip(), match["name"].strip().strip('"').strip()]
    for candidate in candidates:
        uri = _URI_PATTERN.fullmatch(candidate)
        number = unquote(uri["user"]).strip() if uri else candidate
        if _is_dial_string(number):
            return number
    # A display name that has digits is kept, because `_list_match_forms` may find a number in it.
    has_digits_in_name = any(map(str.isdecimal, "".join(candidates[1:])))
    return text if has_digits_in_name else candidates[0] or text


def _parse_number(digits: str, region: str | None) -> PhoneNumber | None:
    import phonenumbers

    try:
        return phonenumbers.parse(digits, region and region.upper())
    except phonenumbers.NumberParseException:
        return None


def _format_best_candidate(candidates: list[PhoneNumber | None]) -> str | None:
    """Return the first valid candidate in E.164, or else the first of a possible length."""
    import phonenumbers

    complete = phonenumbers.ValidationResult.IS_POSSIBLE
    numbers = [
        number
        for number in candidates
        if number and phonenumbers.is_possible_number_with_reason(number) == complete
    ]
    if not numbers:
        return None
    best = max(numbers, key=phonenumbers.is_valid_number) if len(numbers) > 1 else numbers[0]
    return phonenumbers.format_number(best, phonenumbers.PhoneNumberFormat.E164)
