"""numba compilation with an on-disk cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

# Casts for compiled code. numba tests a signed index for being negative at every use, so many are unsigned.
int64: Any = np.int64
uint64: Any = np.uint64

# Sums may be reordered, so that they vectorise. Infinities keep their meaning.
JIT_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

# numba notices an edit to a function's own file, but not to a function that it calls in another.
SOLVER_FILES = sorted(Path(__file__).parents[1].glob("models/solvers/*.py"))
SOLVER_HASH = hashlib.sha256(b"".join(file.read_bytes() for file in SOLVER_FILES)).hexdigest()[:8]


def compile_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code beside the source or in the user's cache directory."""
    function.__qualname__ += f"_{SOLVER_HASH}"  # numba derives the cache's file names from it
    try:
        return njit(cache=True, **JIT_OPTIONS)(function)
    except RuntimeError:  # neither directory is writable, so compile in each process
        return njit(**JIT_OPTIONS)(function)


@compile_jit
def _initialize_numba() -> None:
    """numba initializes at its first call. Calling this on import does so once for all forked jobs."""


_initialize_numba()
