"""The pretrained network's trunk in PyTorch, with a low-rank update to each convolution."""

from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from voxskim.speech.arrays import Arrays

_RANK = 16


class LowRankConvolution(nn.Module):
    def __init__(self, node: Any, constants: dict[str, Tensor]) -> None:
        super().__init__()
        self.weights, self.biases = (constants[name] for name in node.input[1:])
        attributes = {
            attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute
        }
        self.strides, self.padding = attributes["strides"], attributes["pads"][:2]
        rows, columns = self.weights.flatten(1).shape
        self.left = nn.Parameter(torch.zeros(rows, _RANK))
        self.right = nn.Parameter(torch.randn(_RANK, columns) / columns**0.5)
        self.shifts = nn.Parameter(torch.zeros(rows))

    def compute_deltas(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the two factors of the weight delta, and the bias delta."""
        # Folded batch normalization gives each filter a different norm.
        filter_norms = self.weights.flatten(1).norm(dim=1, keepdim=True)
        return self.left * filter_norms, self.right, 0.3 * self.shifts

    def forward(self, feature_maps: Tensor) -> Tensor:
        left, right, shifts = self.compute_deltas()
        weights = self.weights + (left @ right).view_as(self.weights)
        weights = weights.to(memory_format=torch.channels_last)
        with torch.autocast("cuda", torch.bfloat16):
            return torch.conv2d(
                feature_maps, weights, self.biases + shifts, self.strides, self.padding
            )


class ResNetBackbone(nn.Module):
    """At initialization, its output equals that of the pretrained network."""

    def __init__(self, model_path: Path) -> None:
        super().__init__()
        graph = onnx.load(model_path).graph
        constants = {
            tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer
        }
        last_relu_index = max(
            index for index, node in enumerate(graph.node) if node.op_type == "Relu"
        )
        self.nodes = [
            node
            for node in graph.node[: last_relu_index + 1]
            if node.op_type in ("Conv", "Relu", "Add")
        ]
        self.convolutions = nn.ModuleDict(
            {
                node.input[1]: LowRankConvolution(node, constants)
                for node in self.nodes
                if node.op_type == "Conv"
            }
        )
        self.head = constants["model.seg_1.weight"].view(256, -1, 10)

    def forward(self, chunks: Tensor) -> Tensor:
        """From (chunks, frames, bands) to (chunks, 256, bands / 8, frames / 8)."""
        feature_maps = chunks.mT[:, None].contiguous(memory_format=torch.channels_last)
        values = {self.nodes[0].input[0]: feature_maps}
        for node in self.nodes:
            feature_maps = values[node.input[0]]
            if node.op_type == "Conv":
                feature_maps = self.convolutions[node.input[1]](feature_maps)
            else:
                feature_maps = (
                    feature_maps.relu()
                    if node.op_type == "Relu"
                    else feature_maps + values[node.input[1]]
                )
            values[node.output[0]] = feature_maps
        return feature_maps

    def compute_embeddings(self, feature_maps: Tensor) -> Tensor:
        """Pool over time, and apply the last layer's weights for the bands that are present."""
        deviations = (feature_maps.var(dim=3, correction=0) + 1e-7).sqrt()
        statistics = torch.cat([feature_maps.mean(dim=3), deviations], dim=1)
        return statistics.flatten(1) @ self.head[..., : feature_maps.shape[2]].flatten(1).T

    def export_deltas(self) -> Arrays:
        """Return the deltas, concatenated as `voxskim.engines.resnet` reads them."""
        deltas = [self.convolutions[name].compute_deltas() for name in sorted(self.convolutions)]
        left, right, biases = zip(*deltas, strict=True)
        stacks = {
            "left": torch.cat(left),
            "right": torch.cat(right, 1),
            "biases": torch.cat(biases),
        }
        return {name: stack.detach().half().cpu().numpy() for name, stack in stacks.items()}
