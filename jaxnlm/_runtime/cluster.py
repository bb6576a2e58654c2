"""The processes that share a fit, and everything that passes between them."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .lifetime import coordination
from .plan import padded, padded_rows

_meetings = itertools.count()
_WELL = "well"


class _OtherFailed(RuntimeError):
    """Another process cannot go on."""


def _word_of(client: Any, meeting: int, rank: int) -> str:
    """What a process says at a meeting, however long it takes to come."""
    while True:  # in short waits, so that Ctrl-C works
        try:
            return client.blocking_key_value_get(f"jaxnlm/{meeting}/{rank}", 500)
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            cause = client.key_value_try_get(f"jaxnlm/ended/{rank}")
            return dict(client.key_value_dir_get(f"jaxnlm/{meeting}")).get(
                f"jaxnlm/{meeting}/{rank}", cause
            )


def _meet(word: str = _WELL) -> None:
    """Wait for the others. A collective would time out on a late one, and never hear of an error."""
    if (state := coordination()) is None:
        return
    state.client.key_value_set(f"jaxnlm/{(meeting := next(_meetings))}/{state.process_id}", word)
    for rank in range(state.num_processes * (word == _WELL)):
        if (theirs := _word_of(state.client, meeting, rank)) != _WELL:
            raise _OtherFailed(f"process {rank} cannot go on: {theirs}")


@contextlib.contextmanager
def joined(distributed: bool) -> Iterator["Group"]:
    """The processes of a fit. An error in one of them is raised in all."""
    if not distributed:
        yield Group()
        return
    _meet()
    try:
        yield Cluster()
    except BaseException as error:
        if not isinstance(error, _OtherFailed):
            _meet(repr(error))
        raise
    _meet()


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

        _meet()
        return np.asarray(process_allgather(np.asarray(array)))

    def everyone(self, value: Any) -> list[Any]:
        parts = self.join(np.frombuffer(json.dumps(value).encode(), np.uint8))
        return [json.loads(part.tobytes()) for part in parts]

    def blocks(self, *arrays: np.ndarray) -> list[jax.Array]:
        length = len(arrays[0]) + -len(arrays[0]) % jax.local_device_count()
        return jax.device_put(padded_rows(arrays, length), self._sharding)
