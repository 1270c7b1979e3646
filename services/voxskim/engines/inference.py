"""OpenVINO inference, with analytics disabled and on the calling thread only."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from voxskim.engines.model_store import ModelFile, locate_model
from voxskim.speech.arrays import Floats

# OpenVINO imports its model converter, which sends analytics. Blocking it as this module loads
# covers every later import, whichever comes first.
for _module in ("openvino.tools.ovc", "openvino_telemetry"):
    sys.modules.setdefault(_module, None)  # type: ignore[arg-type]

_COMPILE_LOCK = threading.Lock()


@cache
def get_openvino_core() -> Any:
    import openvino

    return openvino.Core()


def has_cpu_feature(name: str) -> bool:
    """Return whether the CPU has the flag `name`. Always False if VOXSKIM_PRECISION=float32."""
    if os.environ.get("VOXSKIM_PRECISION") == "float32":
        return False
    # OpenVINO reports int8 support on every CPU, so read the kernel's flags.
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and name in cpuinfo.read_text().split()


def read_network(model: ModelFile) -> Any:
    return get_openvino_core().read_model(locate_model(model).read_bytes())


def compile_network(model: Any, precision: str = "f32") -> Callable[[Floats], Any]:
    """Return an inference function. Its outputs are valid until the same thread's next call."""
    config = {
        "INFERENCE_NUM_THREADS": 1,
        "NUM_STREAMS": 1,
        "ENABLE_CPU_PINNING": False,
        "INFERENCE_PRECISION_HINT": precision,
    }
    # Each thread compiles its own copy, because a shared compiled model serializes requests.
    thread_state = threading.local()

    def run_inference(batch: Floats) -> Any:
        if not hasattr(thread_state, "request"):
            with _COMPILE_LOCK:
                thread_state.request = (
                    get_openvino_core().compile_model(model, "CPU", config).create_infer_request()
                )
        return thread_state.request.infer(batch, share_outputs=True)

    return run_inference
