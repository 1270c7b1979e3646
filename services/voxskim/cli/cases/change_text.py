"""One line that says what a change did."""

from voxskim import v1
from voxskim.client.moments import format_time_range
from voxskim.formats.messages import parse_resource_id

_MAX_DESCRIBED_ENTRY_COUNT = 3
_VERDICT_PHRASES = {
    v1.Change.VERDICT_CONFIRM: "confirmed as",
    v1.Change.VERDICT_REJECT: "rejected as",
    v1.Change.VERDICT_CLEAR: "cleared",
}


def describe_change(change: v1.Change) -> str:
    """Return text such as "call1.wav voice 2 confirmed as Anna"."""
    source, result = change.source_party.display_name, change.result_party.display_name
    if source and result:
        is_split = change.kind == v1.Change.KIND_SPLIT_UNKNOWN
        return f"{result} from {source}" if is_split else f"{source} into {result}"
    entries = change.entries[:_MAX_DESCRIBED_ENTRY_COUNT]
    parts = list(map(_describe_entry, entries))
    if change.entry_count > len(entries):
        parts.append(f"{change.entry_count - len(entries):,} more")
    if change.ranges:
        parts.append(" ".join(map(format_time_range, change.ranges)))
    if change.kind == v1.Change.KIND_REANALYZE:
        parts.append(f"people: {change.speaker_count}")
    if change.pending or change.reason:
        parts.append("pending" if change.pending else f"failed: {change.reason}")
    return "; ".join(parts)


def _describe_entry(entry: v1.Change.Entry) -> str:
    words = [
        entry.file or (entry.recording and f"recording {parse_resource_id(entry.recording)}"),
        entry.voice and f"voice {parse_resource_id(entry.voice)}",
        _VERDICT_PHRASES.get(entry.verdict),
        entry.party.display_name,
    ]
    return " ".join(filter(None, words))
