"""Independent readers of the annotation formats. Each returns (start, end, text) tuples."""

import av
import pympi
from praatio import textgrid


def read_textgrid_tiers(path):
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="error")
    return {tier.name: list(map(tuple, tier.entries)) for tier in grid.tiers}


def read_eaf_tiers(path):
    document = pympi.Eaf(str(path))
    return {
        name: [
            (start_ms / 1000, end_ms / 1000, text)
            for start_ms, end_ms, text in document.get_annotation_data_for_tier(name)
        ]
        for name in document.get_tier_names()
    }


def read_webvtt_cues(path):
    with av.open(str(path), format="webvtt") as container:
        return [
            (packet.pts / 1000, (packet.pts + packet.duration) / 1000, bytes(packet).decode())
            for packet in container.demux()
            if packet.size
        ]
