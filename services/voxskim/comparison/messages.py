"""Conversion between `Comparison` and its API message."""

from dataclasses import asdict

from google.protobuf import json_format
from pydantic import TypeAdapter

from voxskim import v1
from voxskim.comparison.results import Comparison
from voxskim.formats.messages import format_enum_field


def build_comparison_message(comparison: Comparison) -> v1.Comparison:
    fields = asdict(comparison)
    for side in ("known", "questioned"):
        for file in fields[side]["files"]:
            del file["name"]
    fields["outcome"] = f"OUTCOME_{comparison.outcome.upper().replace('-', '_')}"
    return v1.Comparison(**fields)


def parse_comparison_message(message: v1.Comparison) -> Comparison:
    fields = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    fields["outcome"] = format_enum_field(message, "outcome")
    return TypeAdapter(Comparison).validate_python(fields)
