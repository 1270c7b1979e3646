"""WeSpeaker's ResNet34: fine-tuned for telephone audio, cut before pooling, and quantized.

The trunk (the layers before pooling) is convolutional, so the output of one pass can be pooled over
any interval.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from voxskim.engines.inference import compile_network, has_cpu_feature, read_network
from voxskim.engines.model_store import EMBEDDING_MODEL
from voxskim.speech.arrays import Arrays, Floats, select_by_prefix, unpack_arrays

CHUNK_FRAMES = 256  # per inference; a fixed shape is compiled only once
MEL_BAND_COUNT = 56  # of the network's 80; the others are above the telephone band's 3.4 kHz

_INPUT_RANGE = (-12.8, 12.7)


@cache
def load_head_weights() -> Floats:
    """Return the last layer's weights, which map pooled means and deviations to an embedding."""
    (layer,) = _get_layers(read_network(EMBEDDING_MODEL), "MatMul")
    weights = layer.input_value(1).get_node().get_data().reshape(256, -1, 10)
    return np.array(weights[..., : MEL_BAND_COUNT // 8].reshape(256, -1).T, order="C")


@cache
def compile_trunk(packed_parameters: bytes) -> Callable[[Floats], Any]:
    """Return a function from one chunk, (1, frames, bands), to (1, 256, bands / 8, frames / 8).

    `packed_parameters` has the fine-tuning and each ReLU's ceiling, as bytes so that it can be a
    cache key. Every CPU uses the same quantized weights and ceilings, so voiceprints are
    comparable. The int8 path also quantizes the activations.
    """
    arrays = unpack_arrays(packed_parameters)
    model = _load_tuned_model(select_by_prefix("tuning", arrays))
    convolutions, relus = _get_layers(model, "Convolution"), _get_layers(model, "Relu")
    for convolution in convolutions:
        _quantize_weights(convolution)
    # Without VNNI, sums of two products saturate at 16 bits, too rarely to affect a voiceprint.
    use_int8 = has_cpu_feature("avx2")
    _clamp_activations(convolutions[0].input_value(0), *_INPUT_RANGE, use_int8)
    for relu, ceiling in zip(relus[:-1], arrays["ceilings"].tolist(), strict=True):
        _clamp_activations(relu.output(0), 0, ceiling, use_int8)
    return _compile_subgraph(model, relus[-1:])


def measure_activation_ranges(tuning: Arrays, chunks: Floats) -> Floats:
    """Return the median peak of each ReLU but the last, for (chunks, frames, bands) features."""
    model = _load_tuned_model(tuning)
    run_inference = _compile_subgraph(model, _get_layers(model, "Relu")[:-1])
    peaks = [[layer.max() for layer in run_inference(chunk[None]).to_tuple()] for chunk in chunks]
    ceilings: Floats = np.median(peaks, axis=0).astype(np.float32)
    return ceilings


def _load_tuned_model(tuning: Arrays) -> Any:
    """Add a low-rank matrix to each convolution's weights, and a vector to its biases.

    `tuning` concatenates the deltas of all convolutions, sorted by node name.
    """
    from openvino import opset13 as ops

    model = read_network(EMBEDDING_MODEL)
    constants_by_name = {node.get_friendly_name(): node for node in _get_layers(model, "Constant")}
    constants = [
        constants_by_name[name]
        for name in sorted(constants_by_name)
        if name.startswith("onnx::Conv")
    ]
    left, right, bias_deltas = (
        tuning[key].astype(np.float32) for key in ("left", "right", "biases")
    )
    row = column = 0
    for weights, biases in zip(constants[::2], constants[1::2], strict=True):
        rows = slice(row, row := row + len(biases.data))
        columns = slice(column, column := column + weights.data[0].size)
        for node, delta in (weights, left[rows] @ right[:, columns]), (biases, bias_deltas[rows]):
            node.output(0).replace(ops.constant(node.data + delta.reshape(node.shape)).output(0))
    return model


def _get_layers(model: Any, type_name: str) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == type_name]


def _compile_subgraph(model: Any, outputs: list[Any]) -> Callable[[Floats], Any]:
    from openvino import Model

    subgraph = Model([node.output(0) for node in outputs], model.get_parameters())
    subgraph.reshape([1, CHUNK_FRAMES, MEL_BAND_COUNT])
    return compile_network(subgraph)


def _quantize_weights(convolution: Any) -> None:
    from openvino import opset13 as ops

    weights = convolution.input_value(1).get_node().get_data()
    scale = np.abs(weights).max(axis=(1, 2, 3), keepdims=True) / 127 + 1e-20
    quantized = ops.convert(ops.constant(np.rint(weights / scale).astype(np.int8)), "f32")
    convolution.input(1).replace_source_output(ops.multiply(quantized, scale).output(0))


def _clamp_activations(source: Any, low: float, high: float, use_int8: bool) -> None:
    from openvino import opset13 as ops

    consumers = source.get_target_inputs()
    if use_int8:
        clamped = ops.fake_quantize(source, *map(np.float32, (low, high, low, high)), 256)
    else:
        clamped = ops.clamp(source, low, high)
    for consumer in consumers:
        consumer.replace_source_output(clamped.output(0))
