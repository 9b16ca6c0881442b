"""The forward pass of any architecture, and conversion of its parameters to and from flat arrays."""

import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foldwise.core.arrays import Floats, Ints
from foldwise.models.predictors.architectures.alexnet import ALEXNET
from foldwise.models.predictors.architectures.cnn import CNN
from foldwise.models.predictors.architectures.layers import Architecture, PyTree
from foldwise.models.predictors.architectures.resnet_bilstm import RESNET_BILSTM
from foldwise.models.predictors.network import TrainedNetwork

# XLA reads these when it first runs. It ignores OMP_NUM_THREADS, and would claim most of a GPU for one job.
os.environ.setdefault("PJRT_NPROC", os.environ.get("OMP_NUM_THREADS", "1"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

COMPILER_OPTIONS = {
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
    "xla_gpu_deterministic_ops": True,
}
ARCHITECTURES = {"resnet_bilstm": RESNET_BILSTM, "cnn": CNN, "alexnet": ALEXNET}
# Convolution filters are shared across positions and cannot distinguish genes, so each input position has a
# learned gain. Gains start near zero and this scale raises their learning rate, so they adapt within a few
# steps.
GAIN_SCALE = 30
MAX_INPUT_VALUE = 1e6  # beyond this, squares and sums overflow single precision
PREDICTION_BATCH_SIZE = 32


def forward_pass(
    architecture: Architecture, weights: PyTree, moments: PyTree, inputs: Array, masks: Array
) -> PyTree:
    signal = (inputs * (GAIN_SCALE * weights["gains"])).transpose(1, 0, 2)
    return architecture.forward(weights, moments, signal, masks)


@partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _infer(architecture: Architecture, weights: PyTree, moments: PyTree, inputs: Array) -> Array:
    return forward_pass(architecture, weights, moments, inputs, jnp.ones(2))[0]


def apply_layout(values: Floats, layout: Ints) -> Floats:
    return values.clip(-MAX_INPUT_VALUE, MAX_INPUT_VALUE).astype(np.float32).take(layout, axis=1)


def compute_raw_outputs(architecture: Architecture, state: PyTree, layout: Ints, values: Floats) -> Floats:
    padded = np.pad(values, ((0, -len(values) % PREDICTION_BATCH_SIZE), (0, 0)))
    blocks = padded.reshape(-1, PREDICTION_BATCH_SIZE, values.shape[1])
    outputs = [np.array(_infer(architecture, *state[:2], apply_layout(block, layout))) for block in blocks]
    return np.concatenate(outputs, dtype=np.float64)[: len(values)]


def compute_member_outputs(name: str, member: TrainedNetwork, values: Floats) -> Floats:
    tree = build_tree(member.arrays)
    state = jax.device_put((tree["weights"], tree.get("moments", {})))
    return compute_raw_outputs(ARCHITECTURES[name], state, member.layout, values)


def flatten_tree(tree: PyTree) -> dict[str, Floats]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def build_tree(arrays: dict[str, Floats]) -> PyTree:
    """Invert `flatten_tree`. Branches with numeric keys become a list."""
    if "" in arrays:
        return arrays[""]
    branches: dict[str, PyTree] = {}
    for path, array in arrays.items():
        head, _, subpath = path.partition(".")
        branches.setdefault(head, {})[subpath] = array
    if "0" in branches:
        return [build_tree(branches[str(index)]) for index in range(len(branches))]
    return {head: build_tree(branch) for head, branch in branches.items()}
