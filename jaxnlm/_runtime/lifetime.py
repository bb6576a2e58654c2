"""What must be noted when the process forks or ends. `import jaxnlm` loads this, and it loads no JAX.

JAX has no public way to ask either question without starting its backend.
"""

import contextlib
import os
import sys
import threading
import time
from typing import Any

forked = False
# Source that changes after this may not be the code that runs.
imported_at = time.time()


def coordination() -> Any:
    """JAX's link to the other processes, or None."""
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    return state if state and state.client else None


def _note_fork() -> None:
    global forked
    bridge = sys.modules.get("jax._src.xla_bridge")
    forked = bool(bridge and bridge.backends_are_initialized())


def _note_end() -> None:
    """Tell any process that waits for this one to start a fit."""
    if state := coordination():
        cause = repr(sys.last_value) if hasattr(sys, "last_value") else "it has ended"
        with contextlib.suppress(RuntimeError):
            state.client.key_value_set(f"jaxnlm/ended/{state.process_id}", cause)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
# This runs before `atexit`, where JAX waits for the others.
with contextlib.suppress(RuntimeError):  # imported while Python ends
    threading._register_atexit(_note_end)  # type: ignore[attr-defined]
