"""Validation of form fields and query parameters with pydantic models."""

from collections.abc import Iterable
from datetime import date, tzinfo
from typing import Annotated, Any, Protocol, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, PydanticCustomError
from starlette.datastructures import ImmutableMultiDict, UploadFile

from voxskim import v1
from voxskim.client.moments import period
from voxskim.errors import UsageError

type Fields = ImmutableMultiDict[str, Any]

# Both ranges fit protobuf's int32 and float, and exclude NaN and infinity.
type BoundedFloat = Annotated[float, Field(gt=-(2**31), lt=2**31, allow_inf_nan=False)]
type BoundedInt = Annotated[int, Field(gt=-(2**31), lt=2**31)]

_BOOLEAN_ADAPTER = TypeAdapter(bool)
_NUMBER_ERROR_TYPES = {"finite_number", "float_parsing", "greater_than", "int_parsing", "less_than"}
_CHOICE_ERROR_TYPES = {"bool_parsing", "enum", "literal_error"}


class Form(BaseModel):
    """The fields of one request. Blank fields take their defaults, and extra fields are ignored."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)


class PaginationForm(Form):
    page_token: str = Field("", alias="page")


class PeriodForm(Form):
    start_text: str | None = Field(None, alias="from")
    end_text: str | None = Field(None, alias="to")

    def parse_period(self, time_zone: tzinfo) -> v1.Period | None:
        return period(self.start_text, self.end_text, time_zone)


class _ProtobufEnum(Protocol):
    def items(self) -> Iterable[tuple[str, int]]: ...


def build_enum_validator(enum: _ProtobufEnum) -> BeforeValidator:
    """Return a validator that maps `longest-turn` to the number of `ORDER_LONGEST_TURN`."""
    numbers = {
        name.partition("_")[2].lower().replace("_", "-"): number for name, number in enum.items()
    }

    def parse_enum_value(text: object) -> int:
        if not isinstance(text, str) or text not in numbers:
            raise PydanticCustomError("enum", "Input should be a value of the enum")
        return numbers[text]

    return BeforeValidator(parse_enum_value)


def parse_form[F: Form](form_type: type[F], fields: Fields) -> F:
    """Validate `fields` as `form_type`, or raise `UsageError` for the first invalid field.

    A list field receives all distinct values of its name. Any other field receives the last one.
    """
    values: dict[str, object] = {}
    for name, field in form_type.model_fields.items():
        key = field.alias or name
        if get_origin(field.annotation) is list:
            values[key] = list_field_values(fields, key)
        elif value := _normalize_value(fields.get(key)):
            values[key] = value
    try:
        return form_type.model_validate(values)
    except ValidationError as error:
        raise UsageError(_format_error(error.errors()[0])) from None


def list_field_values(fields: Fields, name: str) -> list[str]:
    """Return the distinct non-blank text values of the field `name`, in order."""
    values = (value.strip() for value in fields.getlist(name) if isinstance(value, str))
    return list(dict.fromkeys(filter(None, values)))


def is_iso_date(text: str) -> bool:
    """Return whether an HTML date input can hold `text`."""
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def is_true_text(text: str) -> bool:
    """Return whether a boolean field reads `text` as True."""
    try:
        return _BOOLEAN_ADAPTER.validate_python(text)
    except ValidationError:
        return False


def _normalize_value(value: str | UploadFile | None) -> str | UploadFile | None:
    if isinstance(value, UploadFile):
        return value if value.filename else None  # an empty file input is sent without a filename
    return value and value.strip()


def _format_error(error: ErrorDetails) -> str:
    name, value = error["loc"][0], error["input"]
    if error["type"] == "missing":
        return f"{name!r} is required."
    if error["type"] == "value_error":  # raised by a form's own validator
        return str(error["ctx"]["error"])
    if error["type"] in _NUMBER_ERROR_TYPES:
        return f"{value!r} is not a number that can be used for {name!r}."
    if error["type"] in _CHOICE_ERROR_TYPES:
        return f"{value!r} is not a choice for {name!r}."
    if error["type"] == "string_too_long":
        max_length = error["ctx"]["max_length"]
        return f"{name!r} has {len(value)} characters, over the limit of {max_length}."
    return f"{name!r} is invalid: {error['msg']}."
