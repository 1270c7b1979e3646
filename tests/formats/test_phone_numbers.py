import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxskim.formats.phone_numbers import (
    are_phone_numbers_matching,
    list_phone_match_keys,
    normalize_phone_number,
)


@pytest.mark.parametrize(
    "text",
    [
        "+44 20 7946 0001",
        "+44 (0)20 7946 0001",
        "(+44) 20\u20137946\u20130001",
        "\u202a+44\u00a020 7946 0001\u202c",
        "0044 20 7946 0001",
        "442079460001",
        "020 7946 0001",
        "2079460001",
        "020 7946 0001 ext. 12",
        "tel:+44-20-7946-0001",
        "<sip:+442079460001@example.org;user=phone>",
        '"Law Office" <+442079460001>',
        "Law Office 2 <020 7946 0001>",
        '"A <b>" <sips:02079460001@example.org:5061>;tag=17',
        '"020 7946 0001" <sip:anonymous@anonymous.invalid>',
        "sip:442079460001@pbx.example",
        "sip:%2B442079460001;npdi@pbx.example",
        "02079460001@10.0.0.1",
        "tel:020-7946-0001;phone-context=example.org",
    ],
)
def test_formats_of_one_number_normalize_to_e164(text):
    assert normalize_phone_number(text, "GB") == "+442079460001"


@pytest.mark.parametrize(
    ("text", "region", "expected"),
    [
        ("0012025550101", None, "+12025550101"),
        ("12025550101", "GB", "+12025550101"),
        ("(202) 555-0101", None, "2025550101"),
        ("1001", "US", "1001"),
        ("1001", "DE", "1001"),
        ("*97", "US", "*97"),
        (" Anonymous", "US", "anonymous"),
        ("", "US", ""),
        ("Desk <sip:1001@pbx.example>", "US", "1001"),
        ("Alice <sip:Alice@firm.example>", "US", "sip:alice@firm.example"),
    ],
)
def test_country_code_is_not_guessed(text, region, expected):
    assert normalize_phone_number(text, region) == expected


@given(
    st.text("+0123456789 ()-x", max_size=18)
    | st.lists(st.sampled_from([*'<>"@;: a1', "sip:", "2025550101"])).map("".join)
    | st.text(),
    st.sampled_from([None, "US", "IT", "DE"]),
)
def test_normalization_is_idempotent(text, region):
    normalized = normalize_phone_number(text, region)
    assert normalize_phone_number(normalized, region) == normalized


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("+12025550172", '"Law Office" <+12025550172>'),
        ("+12025550172", "sip:12025550172@pbx.example"),
        ("+12025550172", "(202) 555-0172"),
        ("+12025550172", "555-0172"),
        ("+12025550172", "SIP/trunk/12025550172-0000002a"),
        ("+12025550172", "*67 202 555 0172#"),
        ("+12025550172", "Law Office 202-555-0172 <unknown>"),
        ("+44 20 7946 0100", "020 7946 0100"),
        ("+44 20 7946 0100", "9 020 7946 0100"),
        ("020 7946 0100", "011 44 20 7946 0100"),
        ("2025550177", "912025550177"),
        ("+39 02 1234 5678", "0212345678"),
        ("+54 9 11 2345 6789", "011 15 2345 6789"),
        ("1001", "Desk <sip:1001@pbx.example>"),
        ("sip:alice@firm.example", "Alice <sip:Alice@firm.example>"),
    ],
)
@pytest.mark.parametrize("region", [None, "US", "GB", "DE"])
def test_forms_of_one_line_match_in_any_region(first, second, region):
    stored = normalize_phone_number(second, region)
    assert are_phone_numbers_matching(first, stored)
    assert are_phone_numbers_matching(stored, first)
    assert list_phone_match_keys(first) & list_phone_match_keys(stored)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("+12025550172", "+13035550172"),
        ("+12025550172", "+12025550173"),
        ("+12025550172", "0172"),
        ("192168101", "sip:alice@192.168.10.1"),
        ("100", "1100"),
        ("", ""),
    ],
)
def test_different_lines_do_not_match(first, second):
    assert not are_phone_numbers_matching(first, second)


@given(
    st.sampled_from(["", "1", "+1"]),
    st.integers(2 * 10**9, 10**10 - 1),
    st.sampled_from([None, "US", "CA", "GB"]),
)
def test_fast_path_agrees_with_the_parser(prefix, national_number, region):
    text = f"{prefix}{national_number}"
    assert normalize_phone_number(text, region) == normalize_phone_number(f" {text}", region)
