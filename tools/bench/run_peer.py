"""Diarize with one peer. `peers.py` runs this in the peers' environment, which has no voxskim.

It takes a JSON request's path, and writes the turns and the CPU time to the second path.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import soundfile

type Turns = list[tuple[float, float, str]]
type Diarize = Callable[[str, int], Turns]  # from a 16 kHz WAV and its number of people


def load_senko() -> Diarize:
    import senko
    import torch

    # Its own warm-up is for the clustering of recordings of hours.
    diarizer = senko.Diarizer(device="cpu", warmup=False)
    diarizer.logical_cores = 1  # or it starts a thread for each core of the machine
    torch.set_num_threads(1)

    def diarize(path: str, _: int) -> Turns:
        segments = (diarizer.diarize(path) or {}).get("merged_segments", [])
        return [(float(s["start"]), float(s["end"]), str(s["speaker"])) for s in segments]

    return diarize


def load_sherpa_onnx(segmentation: str, embedding: str) -> Diarize:
    import sherpa_onnx as sherpa

    config = sherpa.OfflineSpeakerDiarizationConfig(
        segmentation=sherpa.OfflineSpeakerSegmentationModelConfig(
            pyannote=sherpa.OfflineSpeakerSegmentationPyannoteModelConfig(model=segmentation),
            num_threads=1,
        ),
        embedding=sherpa.SpeakerEmbeddingExtractorConfig(model=embedding, num_threads=1),
        clustering=sherpa.FastClusteringConfig(num_clusters=2),
    )
    diarizer = sherpa.OfflineSpeakerDiarization(config)

    def diarize(path: str, people: int) -> Turns:
        config.clustering = sherpa.FastClusteringConfig(num_clusters=people)
        diarizer.set_config(config)
        segments = diarizer.process(soundfile.read(path, dtype="float32")[0]).sort_by_start_time()
        return [(s.start, s.end, str(s.speaker)) for s in segments]

    return diarize


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text())
    diarize = load_senko() if request["peer"] == "senko" else load_sherpa_onnx(*request["models"])
    diarize(*request["calls"][0])  # to load and compile everything
    start = time.process_time()
    turns = [diarize(*call) for call in request["calls"]]
    Path(sys.argv[2]).write_text(json.dumps({"cpu": time.process_time() - start, "turns": turns}))
