import io

import pytest
from starlette.datastructures import ImmutableMultiDict, QueryParams, UploadFile

from voxskim import v1
from voxskim.console.forms import parse_form
from voxskim.console.pages.audio import TimeRangeForm
from voxskim.console.pages.cases import PurposeForm
from voxskim.console.pages.recording import MarkForm
from voxskim.console.pages.search import SearchForm
from voxskim.console.pages.unknowns import PromotionForm
from voxskim.errors import UsageError


def test_blank_fields_take_defaults_and_extra_fields_are_ignored():
    form = parse_form(SearchForm, QueryParams("min_llr=&order=+&listened=&with=&extra=1"))
    assert form == parse_form(SearchForm, QueryParams(""))
    assert (form.min_llr, form.listened, form.all_of) == (None, None, [])


def test_list_field_keeps_distinct_values_and_scalar_field_keeps_last():
    form = parse_form(SearchForm, QueryParams("tag=b&tag=+a&tag=b+&text=first&text=+last+"))
    assert (form.tags, form.text) == (["b", "a"], "last")


def test_fields_are_converted_to_their_types():
    form = parse_form(SearchForm, QueryParams("order=longest-turn&relevant=no&min_llr=0"))
    assert (form.order, form.relevant, form.min_llr) == (v1.ORDER_LONGEST_TURN, False, 0)


@pytest.mark.parametrize(
    ("filename", "expected_order"), [("", v1.ORDER_NEWEST), ("clip.wav", v1.ORDER_RANK)]
)
def test_file_field_without_filename_is_absent(filename, expected_order):
    fields = ImmutableMultiDict(clip=UploadFile(io.BytesIO(), filename=filename))
    assert parse_form(SearchForm, fields).effective_order == expected_order


@pytest.mark.parametrize(
    ("form_type", "query", "expected_message"),
    [
        (SearchForm, "min_turn=1e10", "'1e10' is not a number that can be used for 'min_turn'."),
        (SearchForm, "state=lost", "'lost' is not a choice for 'state'."),
        (SearchForm, "listened=maybe", "'maybe' is not a choice for 'listened'."),
        (SearchForm, "clip=text", "'clip' is invalid: Input should be an instance of UploadFile."),
        (TimeRangeForm, "channel=0.5", "'0.5' is not a number that can be used for 'channel'."),
        (MarkForm, "", "'mark' is required."),
        (MarkForm, "mark=name", "'name' is not a choice for 'mark'."),
        (PromotionForm, "name=Boris", "Tick at least one voice."),
        (
            PurposeForm,
            f"purpose={'x' * 201}",
            "'purpose' has 201 characters, over the limit of 200.",
        ),
    ],
)
def test_invalid_field_raises_usage_error(form_type, query, expected_message):
    with pytest.raises(UsageError) as raised:
        parse_form(form_type, QueryParams(query))
    assert str(raised.value) == expected_message
