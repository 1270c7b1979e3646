"""Array types, and named arrays: the storage format of features, models and parameters."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Arrays = Mapping[str, NDArray[Any]]


def pack_arrays(arrays: Arrays) -> bytes:
    """Serialize `arrays` as an `.npz` file. Equal arrays give equal bytes."""
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **dict(sorted(arrays.items())))
    return file.getvalue()


def unpack_arrays(data: bytes) -> Arrays:
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        return dict(file)


def add_key_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def select_by_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays under `prefix`, with it removed: the inverse of `add_key_prefix`."""
    key_prefix = f"{prefix}/"
    return {
        key.removeprefix(key_prefix): array
        for key, array in arrays.items()
        if key.startswith(key_prefix)
    }


def l2_normalize(vectors: Floats) -> Floats:
    """Scale `vectors` to unit length along the last axis."""
    norms: Floats = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(norms, 1e-12)
