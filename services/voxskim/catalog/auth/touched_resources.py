"""The resources that a call touches, such as `recordings/7`, by which its audit entry is found."""

from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from itertools import chain
from typing import Any

from google.protobuf.message import Message

from voxskim.catalog.db.label_encoding import (
    Label,
    SpeakerLabel,
    UnknownLabel,
    build_label_filter,
    decode_label,
)
from voxskim.catalog.db.rows import CaseReader, Condition, batch_ids
from voxskim.catalog.db.tables import changes, voices
from voxskim.catalog.names import split_resource_name
from voxskim.catalog.resources import CaseRepository


def find_request_resources(request: Message, case_name: str) -> set[str]:
    return _select_resources(_iter_strings(request, stop_at_name=False), case_name)


def find_response_resources(response: Message, case_name: str) -> set[str]:
    """Return the outermost resources: a recording, for example, but not the speakers in it."""
    return _select_resources(_iter_strings(response, stop_at_name=True), case_name)


@contextmanager
def track_write(repository: CaseRepository, resources: set[str]) -> Iterator[None]:
    """Add to `resources` what the body changes, with the voices' labels before and after it."""
    targets = _expand_changes(repository, _expand_unknowns(repository, resources))
    resources |= expand_voices(repository, targets)
    yield
    new_change_ids = chain.from_iterable(repository.allocated_ids[changes.name])
    resources.update(f"changes/{change_id}" for change_id in new_change_ids)
    resources |= expand_voices(repository, _expand_changes(repository, resources))


def expand_voices(reader: CaseReader, resources: Set[str]) -> set[str]:
    """Return `resources`, and the recording and the current label of each voice among them."""
    expanded = set(resources)
    for batch in batch_ids(parse_resource_ids(resources, voices.name)):
        expanded.update(_iter_voice_resources(reader, voices.c.id.in_(batch)))
    return expanded


def _expand_unknowns(reader: CaseReader, resources: Set[str]) -> set[str]:
    """Return `resources`, and the recordings of each unknown among them."""
    expanded = set(resources)
    for batch in batch_ids(parse_resource_ids(resources, "unknowns")):
        has_label = build_label_filter(voices.c.label, *map(UnknownLabel, batch))
        expanded.update(_iter_voice_resources(reader, has_label))
    return expanded


def _expand_changes(reader: CaseReader, resources: Set[str]) -> set[str]:
    """Return `resources`, and the voices and the speakers of each change among them."""
    expanded = set(resources)
    for batch in batch_ids(parse_resource_ids(resources, changes.name)):
        for change in reader.list_rows(changes, changes.c.id.in_(batch)):
            record = change.record
            decisions = [*record.get("before", ()), *record.get("after", ())]
            expanded.update(f"voices/{voice_id}" for voice_id in record.get("voices", ()))
            expanded.update(f"speakers/{decision['speaker_id']}" for decision in decisions)
            if "speaker" in record:  # the source of a merge
                expanded.add(f"speakers/{record['speaker']['id']}")
            if change.label:
                expanded.add(_format_label(change.label))
    return expanded


def parse_resource_ids(resources: Iterable[str], collection: str) -> list[int]:
    prefix = f"{collection}/"
    return [int(name.removeprefix(prefix)) for name in resources if name.startswith(prefix)]


def format_resources(resources: Iterable[str]) -> str:
    """Return the value of `audit_entries.related`: sorted by collection and then by id."""
    return " ".join(sorted(resources, key=lambda name: (name.partition("/")[0], len(name), name)))


def _iter_voice_resources(reader: CaseReader, where: Condition) -> Iterator[str]:
    statement = reader.select(voices.c.recording_id, voices.c.label).where(where)
    for recording_id, encoded_label in reader.fetch_all(statement):
        yield f"recordings/{recording_id}"
        if label := decode_label(encoded_label):
            yield _format_label(label)


def _format_label(label: Label) -> str:
    if isinstance(label, SpeakerLabel):
        return f"speakers/{label.speaker_id}"
    return f"unknowns/{label.number}"


def _select_resources(strings: Iterable[str], case_name: str) -> set[str]:
    names = {text for text in strings if case_name and text.startswith(f"cases/{case_name}/")}
    return {split_resource_name(name)[1] for name in names} - {""}


def _iter_strings(message: Any, stop_at_name: bool) -> Iterator[str]:
    if stop_at_name and (name := getattr(message, "name", "")):
        yield name
        return
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            for item in value if field.is_repeated else [value]:  # a map yields its keys
                if isinstance(item, Message):
                    yield from _iter_strings(item, stop_at_name)
                elif isinstance(item, str):
                    yield item
