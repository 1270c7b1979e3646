"""Print docs/api-reference.md, from the protos and their comments.

Usage: python -m tools.api_reference
"""

from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import Default
from tools.generate_protos import compile_protos

from voxskim import v1
from voxskim.catalog.interceptor import get_required_access

PUBLIC_PROTO_NAMES = (
    "access common cases recordings search speakers unknowns review transcripts"
    " disclosure oversight verification upstream"
)
PAGE_HEADER = """# API reference

`make proto` generates this page from `proto/voxskim/v1`. The [API guide](api.md) explains how to
connect. The APIs between voxskim's own services are described in their proto files only."""

# Field numbers in descriptor.proto, which form the paths of source locations.
MESSAGES, ENUMS, SERVICES = 4, 5, 6
MEMBERS, NESTED_MESSAGES, NESTED_ENUMS = 2, 3, 4

type SourcePath = tuple[int, ...]


class ProtoFileRenderer:
    def __init__(self, source: FileDescriptorProto) -> None:
        self._source = source
        self._file: FileDescriptor = Default().FindFileByName(source.name)
        self._comments = {
            tuple(location.path): " ".join(location.leading_comments.split())
            for location in source.source_code_info.location
        }

    def render_lines(self) -> Iterator[str]:
        yield f"\n## {Path(self._source.name).name}"
        for index, service in enumerate(self._file.services_by_name.values()):
            yield from self._render_table(service.name, (SERVICES, index), "RPC | Returns | Access")
            for number, method in enumerate(service.methods):
                name = "stream " * method.client_streaming + format_link(
                    method.input_type, method.name
                )
                returns = "stream " * method.server_streaming + format_link(method.output_type)
                access_name = v1.Access.Name(get_required_access(method)).removeprefix("ACCESS_")
                access = f"[{access_name}](#access)"
                yield self._render_row((SERVICES, index, MEMBERS, number), name, returns, access)
        for index, message in enumerate(self._source.message_type):
            yield from self._render_message(
                self._file.message_types_by_name[message.name], (MESSAGES, index)
            )
        for index, enum in enumerate(self._source.enum_type):
            yield from self._render_enum(self._file.enum_types_by_name[enum.name], (ENUMS, index))

    def _render_message(self, message: Descriptor, source_path: SourcePath) -> Iterator[str]:
        yield from self._render_table(
            format_title(message), source_path, "Field | Type" if message.fields else ""
        )
        for index, field in enumerate(message.fields):
            yield self._render_row(
                (*source_path, MEMBERS, index), f"`{field.name}`", format_field_type(field)
            )
        for index, nested in enumerate(message.nested_types):
            if nested.GetOptions().map_entry:
                continue
            yield from self._render_message(nested, (*source_path, NESTED_MESSAGES, index))
        for index, enum in enumerate(message.enum_types):
            yield from self._render_enum(enum, (*source_path, NESTED_ENUMS, index))

    def _render_enum(self, enum: EnumDescriptor, source_path: SourcePath) -> Iterator[str]:
        yield from self._render_table(format_title(enum), source_path, "Value")
        for index, value in enumerate(enum.values):
            yield self._render_row((*source_path, MEMBERS, index), f"`{value.name}`")

    def _render_table(self, heading: str, source_path: SourcePath, columns: str) -> Iterator[str]:
        yield f"\n### {heading}\n\n{self._comments[source_path]}"
        if columns:
            yield f"\n| {columns} | Meaning |\n{'|---' * (columns.count('|') + 2)}|"

    def _render_row(self, source_path: SourcePath, *cells: str) -> str:
        return f"| {' | '.join(cells)} | {self._comments[source_path]} |"


def format_title(descriptor: Descriptor | EnumDescriptor) -> str:
    return descriptor.full_name.removeprefix("voxskim.v1.")


def format_link(descriptor: Descriptor | EnumDescriptor, text: str = "") -> str:
    if descriptor.file.package != "voxskim.v1":
        return descriptor.name
    title = format_title(descriptor)
    return f"[{text or title}](#{title.replace('.', '').lower()})"


def format_field_type(field: FieldDescriptor) -> str:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return "map of " + " to ".join(map(format_field_type, field.message_type.fields))
    descriptor = field.message_type or field.enum_type
    name = (
        format_link(descriptor)
        if descriptor
        else FieldDescriptorProto.Type.Name(field.type)[5:].lower()
    )
    if group := field.containing_oneof:
        return (
            f"optional {name}" if group.name.startswith("_") else f"{name}, one of `{group.name}`"
        )
    return "repeated " * field.is_repeated + name


if __name__ == "__main__":
    sources = {Path(file.name).stem: file for file in compile_protos()}
    print(
        PAGE_HEADER,
        *(
            line
            for name in PUBLIC_PROTO_NAMES.split()
            for line in ProtoFileRenderer(sources[name]).render_lines()
        ),
        sep="\n",
    )
