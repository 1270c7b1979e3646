"""The contact graph as GraphML, for Gephi, yEd, NetworkX and similar tools."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby
from xml.etree.ElementTree import Element
from zoneinfo import ZoneInfo

from voxskim import v1
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.clock import MICROSECONDS_PER_SECOND
from voxskim.catalog.db.label_encoding import Label, SpeakerLabel, decode_label
from voxskim.catalog.labels.parties import get_parties_by_label
from voxskim.catalog.search.contacts import ContactCall, list_contact_calls
from voxskim.formats.xml_documents import add_element, format_xml

_NOTICE = "Proposed labels are included. A label is a lead to check, not proof."
_ATTRIBUTE_TYPES = {
    "graph": {"notice": "string"},
    "node": {"label": "string", "kind": "string"},
    "edge": {
        "weight": "int",
        "first_call": "string",
        "last_call": "string",
        "dates": "string",
        "recordings": "string",
        "files": "string",
        "privileged_recordings": "string",
    },
}


def format_contact_graphml(scope: AccessScope, party: Label | None, period: v1.Period) -> str:
    calls = list_contact_calls(scope, party, period)
    encoded_labels = sorted({label for call in calls for label in (call.first, call.second)})
    parties = get_parties_by_label(scope, map(decode_label, encoded_labels))
    root = Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    for domain, types_by_name in _ATTRIBUTE_TYPES.items():
        for name, type_name in types_by_name.items():
            declaration = {"for": domain, "attr.name": name, "attr.type": type_name}
            add_element(root, "key", id=name, **declaration)
    graph = add_element(root, "graph", edgedefault="undirected")
    _add_attributes(graph, {"notice": _NOTICE})

    node_ids = {}
    for encoded_label in encoded_labels:
        label = decode_label(encoded_label)
        kind = "speaker" if isinstance(label, SpeakerLabel) else "unknown"
        node_ids[encoded_label] = f"{kind}-{parties[label].name.rpartition('/')[2]}"
        node = add_element(graph, "node", id=node_ids[encoded_label])
        _add_attributes(node, {"label": parties[label].display_name, "kind": kind})
    time_zone = ZoneInfo(scope.case.time_zone)
    for (first, second), edge_calls in groupby(calls, lambda call: (call.first, call.second)):
        edge = add_element(graph, "edge", source=node_ids[first], target=node_ids[second])
        _add_attributes(edge, _build_edge_attributes(list(edge_calls), time_zone))
    return format_xml(root)


def _build_edge_attributes(calls: Sequence[ContactCall], time_zone: ZoneInfo) -> dict[str, str]:
    """`calls` are in time order."""
    times = [
        datetime.fromtimestamp(call.started_at // MICROSECONDS_PER_SECOND, time_zone)
        for call in calls
        if call.started_at
    ]
    return {
        "weight": str(len(calls)),
        "first_call": times[0].isoformat() if times else "",
        "last_call": times[-1].isoformat() if times else "",
        "dates": " ".join(dict.fromkeys(time.date().isoformat() for time in times)),
        "recordings": " ".join(str(call.recording_id) for call in calls),
        "files": json.dumps([call.file for call in calls], ensure_ascii=False),
        "privileged_recordings": " ".join(str(c.recording_id) for c in calls if c.withheld),
    }


def _add_attributes(element: Element, values_by_name: Mapping[str, str]) -> None:
    for name, value in values_by_name.items():
        if value:
            add_element(element, "data", value, key=name)
