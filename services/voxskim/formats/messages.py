"""Fields of API messages as the plain values that exports and listings show."""

from typing import Any

from google.protobuf.message import Message


def parse_resource_id(name: str) -> int | None:
    """Return the id that ends the resource name `name`, or None if `name` is empty."""
    return int(name.rpartition("/")[2]) if name else None


def format_enum_field(message: Message, field: str) -> Any:
    """Return an enum field as a word such as `too-little-speech`, or a repeated one as a list."""
    enum_type = message.DESCRIPTOR.fields_by_name[field].enum_type

    def format_value(number: int) -> str:
        descriptor = enum_type.values_by_number.get(number) if enum_type and number else None
        return descriptor.name.partition("_")[2].lower().replace("_", "-") if descriptor else ""

    value = getattr(message, field)
    return format_value(value) if isinstance(value, int) else list(map(format_value, value))


def get_optional_field(message: Message, field: str) -> Any:
    """Return the value of `field`, or None if it is not set."""
    return getattr(message, field) if message.HasField(field) else None
