"""Converting a Whisper checkpoint from the Transformers layout to CTranslate2's, with NumPy.

CTranslate2's own converter loads the checkpoint with PyTorch.
"""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from voxskim.speech.arrays import Floats

TOKENIZER_FILENAME = "tokenizer.json"

_TIMESTAMP_STEP_SECONDS = 0.02


@dataclass(frozen=True)
class Checkpoint:
    config: Path
    generation_config: Path
    tokenizer: Path
    weights: Sequence[Path]  # safetensors shards


def convert_checkpoint(checkpoint: Checkpoint, output_directory: Path) -> None:
    """Write an int8 model and its tokenizer to `output_directory`."""
    from ctranslate2.specs import WhisperSpec
    from safetensors.numpy import load_file

    config = json.loads(checkpoint.config.read_bytes())
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    weights = _WeightLoader(
        {name: array for path in checkpoint.weights for name, array in load_file(path).items()}
    )
    weights.load_encoder(spec.encoder)
    weights.load_decoder(spec.decoder)
    _configure_generation(spec.config, config, checkpoint.generation_config)
    spec.register_vocabulary(_read_vocabulary(checkpoint.tokenizer, config["vocab_size"]))
    spec.validate()
    spec.optimize(quantization="int8_float32")
    spec.save(str(output_directory))
    shutil.copyfile(checkpoint.tokenizer, output_directory / TOKENIZER_FILENAME)


def _configure_generation(target: Any, config: dict[str, Any], generation_path: Path) -> None:
    generation = config | json.loads(generation_path.read_bytes())
    target.suppress_ids = generation.get("suppress_tokens") or []
    target.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
    target.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    layer_count, head_count = config["decoder_layers"], config["decoder_attention_heads"]
    target.alignment_heads = generation.get("alignment_heads") or list(
        product(range(layer_count // 2, layer_count), range(head_count))
    )


def _read_vocabulary(tokenizer_path: Path, size: int) -> list[str]:
    """Return the tokens in order of id. Some tokenizers omit the timestamp tokens at the end."""
    tokenizer = json.loads(tokenizer_path.read_bytes())
    ids = tokenizer["model"]["vocab"] | {
        token["content"]: token["id"] for token in tokenizer["added_tokens"]
    }
    timestamps = [f"<|{index * _TIMESTAMP_STEP_SECONDS:.2f}|>" for index in range(size - len(ids))]
    return [*sorted(ids, key=ids.get), *timestamps]


class _WeightLoader:
    """Moves arrays into CTranslate2's layer specifications, so that only one copy is in memory."""

    def __init__(self, arrays: dict[str, Floats]) -> None:
        self._arrays = arrays

    def load_encoder(self, spec: Any) -> None:
        self._load_linear(spec.conv1, "model.encoder.conv1")
        self._load_linear(spec.conv2, "model.encoder.conv2")
        self._load_transformer(spec, "model.encoder")

    def load_decoder(self, spec: Any) -> None:
        spec.embeddings.weight = self._arrays.pop("model.decoder.embed_tokens.weight")
        spec.projection.weight = self._arrays.pop("proj_out.weight", spec.embeddings.weight)
        self._load_transformer(spec, "model.decoder")
        for index, layer in enumerate(spec.layer):
            prefix = f"model.decoder.layers.{index}.encoder_attn"
            self._load_attention(layer.attention, prefix, ["q", "kv"])

    def _load_transformer(self, spec: Any, prefix: str) -> None:
        spec.position_encodings.encodings = self._arrays.pop(f"{prefix}.embed_positions.weight")
        self._load_layer_norm(spec.layer_norm, f"{prefix}.layer_norm")
        for index, layer in enumerate(spec.layer):
            layer_prefix = f"{prefix}.layers.{index}"
            self._load_attention(layer.self_attention, f"{layer_prefix}.self_attn", ["qkv"])
            self._load_layer_norm(layer.ffn.layer_norm, f"{layer_prefix}.final_layer_norm")
            self._load_linear(layer.ffn.linear_0, f"{layer_prefix}.fc1")
            self._load_linear(layer.ffn.linear_1, f"{layer_prefix}.fc2")

    def _load_attention(self, spec: Any, prefix: str, fused_projections: list[str]) -> None:
        """Each item of `fused_projections` lists the projections that share one linear layer."""
        self._arrays[f"{prefix}.k_proj.bias"] = np.zeros_like(self._arrays[f"{prefix}.v_proj.bias"])
        for linear, letters in zip(spec.linear, fused_projections, strict=False):
            self._load_linear(linear, *(f"{prefix}.{letter}_proj" for letter in letters))
        self._load_linear(spec.linear[-1], f"{prefix}.out_proj")
        self._load_layer_norm(spec.layer_norm, f"{prefix}_layer_norm")

    def _load_linear(self, spec: Any, *prefixes: str) -> None:
        spec.weight = np.concatenate([self._arrays.pop(f"{name}.weight") for name in prefixes])
        spec.bias = np.concatenate([self._arrays.pop(f"{name}.bias") for name in prefixes])

    def _load_layer_norm(self, spec: Any, prefix: str) -> None:
        spec.gamma = self._arrays.pop(f"{prefix}.weight")
        spec.beta = self._arrays.pop(f"{prefix}.bias")
