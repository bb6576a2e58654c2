"""The processes that share a fit, and everything that passes between them."""

import json
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .plan import padded, padded_rows


class Group:
    """One process on its default device."""

    rank = 0
    sharded = False

    def gather(self, array: Any) -> np.ndarray:
        """Every process's array, stacked."""
        return np.asarray(array)[None]

    def sum(self, array: Any) -> np.ndarray:
        return self.gather(array).sum(0)

    def max(self, array: Any) -> np.ndarray:
        return self.gather(array).max(0)

    def join(self, array: np.ndarray) -> list[np.ndarray]:
        """Every process's array, where their lengths differ."""
        lengths = self.gather(len(array))
        parts = self.gather(padded(array, lengths.max()))
        return [part[:length] for part, length in zip(parts, lengths, strict=True)]

    def everyone(self, value: Any) -> list[Any]:
        """Every process's value, which JSON can hold."""
        return [value]

    def blocks(self, *arrays: np.ndarray) -> list[jax.Array]:
        """Rows that only this process works on, over its own devices."""
        return [jax.device_put(array) for array in arrays]


class Cluster(Group):
    """Every device of every process that `jax.distributed` has joined.

    A block is sharded by rows, so XLA turns each sum over them into an all-reduce of its result.
    """

    sharded = True

    def __init__(self) -> None:
        self.rank = jax.process_index()

    @cached_property
    def _sharding(self) -> NamedSharding:
        return NamedSharding(Mesh(np.array(jax.local_devices()), ("rows",)), PartitionSpec("rows"))

    def gather(self, array: Any) -> np.ndarray:
        from jax.experimental.multihost_utils import process_allgather

        return np.asarray(process_allgather(np.asarray(array)))

    def everyone(self, value: Any) -> list[Any]:
        parts = self.join(np.frombuffer(json.dumps(value).encode(), np.uint8))
        return [json.loads(part.tobytes()) for part in parts]

    def blocks(self, *arrays: np.ndarray) -> list[jax.Array]:
        length = len(arrays[0]) + -len(arrays[0]) % jax.local_device_count()
        return jax.device_put(padded_rows(arrays, length), self._sharding)
