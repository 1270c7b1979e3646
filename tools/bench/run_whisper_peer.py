"""Transcribe with faster-whisper. `transcription.py` runs this in the peers' environment.

It takes a JSON request's path, and writes the words and the CPU time to the second path.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.vad import get_vad_model

if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text())
    model = WhisperModel(request["model"], "cpu", compute_type="int8", cpu_threads=1)
    pipeline = BatchedInferencePipeline(model)
    get_vad_model()
    start_time, calls = time.process_time(), []
    for path in request["calls"]:
        segments, _ = pipeline.transcribe(
            np.load(path), language=request["language"], beam_size=1, word_timestamps=True
        )
        calls.append([(w.start, w.end, w.word) for part in segments for w in part.words or ()])
    response = {"cpu_seconds": time.process_time() - start_time, "words": calls}
    Path(sys.argv[2]).write_text(json.dumps(response))
