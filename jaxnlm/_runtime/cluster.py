"""The processes that share a fit, and everything that passes between them."""

import json
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .plan import bucket, padded, padded_rows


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

    def union(self, labels: np.ndarray) -> np.ndarray:
        """The sorted labels that any process has."""
        return labels

    def rows(self, *arrays: np.ndarray) -> list[jax.Array]:
        """This process's share of arrays over all processes, as `padded_rows`."""
        return jax.device_put(padded_rows(arrays, bucket(len(arrays[0]))))

    def blocks(self, *arrays: np.ndarray) -> list[jax.Array]:
        """Rows that only this process works on, over its own devices."""
        return [jax.device_put(array) for array in arrays]

    def quantiles(self, ordered: np.ndarray, share: float) -> np.ndarray:
        """The least value of each row of `ordered` that has `share` of the finite values at or below it.

        Each row is sorted, with NaN last, and holds this process's values.
        """
        sizes = (~np.isnan(ordered)).sum(1)
        return ordered[
            np.arange(len(ordered)), np.maximum(np.ceil(share * sizes).astype(int) - 1, 0)
        ]


class Cluster(Group):
    """Every device of every process that `jax.distributed` has joined.

    Arrays are sharded by rows, so XLA turns each sum over rows into an all-reduce of its result.
    """

    sharded = True

    def __init__(self) -> None:
        self.rank = jax.process_index()

    @cached_property
    def _shardings(self) -> list[NamedSharding]:
        meshes = (
            Mesh(np.array(devices), ("rows",)) for devices in (jax.devices(), jax.local_devices())
        )
        return [NamedSharding(mesh, PartitionSpec("rows")) for mesh in meshes]

    def gather(self, array: Any) -> np.ndarray:
        from jax.experimental.multihost_utils import process_allgather

        return np.asarray(process_allgather(np.asarray(array)))

    def union(self, labels: np.ndarray) -> np.ndarray:
        parts = self.join(np.frombuffer(json.dumps(labels.tolist()).encode(), np.uint8))
        return np.unique([label for part in parts for label in json.loads(part.tobytes())])

    def rows(self, *arrays: np.ndarray) -> list[jax.Array]:
        devices = jax.local_device_count()
        length = devices * bucket(-(-int(self.max(len(arrays[0]))) // devices))
        return [
            jax.make_array_from_process_local_data(self._shardings[0], array)
            for array in padded_rows(arrays, length)
        ]

    def blocks(self, *arrays: np.ndarray) -> list[jax.Array]:
        length = len(arrays[0]) + -len(arrays[0]) % jax.local_device_count()
        return jax.device_put(padded_rows(arrays, length), self._shardings[1])

    def quantiles(self, ordered: np.ndarray, share: float) -> np.ndarray:
        # Bisection on the bits of a float, so that only counts travel.
        def value(bits: np.ndarray) -> np.ndarray:
            return np.copysign(np.abs(bits).view(float), bits)

        sizes = self.sum((~np.isnan(ordered)).sum(1))
        high = np.full(len(ordered), np.inf).view(np.int64)
        low = -high
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            below = self.sum((ordered <= value(middle)[:, None]).sum(1))
            enough = below >= np.maximum(np.ceil(share * sizes), 1)
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.where(sizes > 0, value(high), np.nan)
