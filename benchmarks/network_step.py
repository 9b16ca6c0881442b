"""One training step of ResNet-BiLSTM against the same network in eager PyTorch, on one thread.

Needs `pip install torch`. It first checks that both give the same outputs and gradients.
"""

from time import process_time

import jax
import numpy as np
import torch
from torch import nn

from foldwise.models.networks import build_input_layout
from foldwise.models.predictors.architectures.forward import GAIN_SCALE
from foldwise.models.predictors.architectures.resnet_bilstm import LSTM_INPUTS, LSTM_UNITS, RESNET_BILSTM
from foldwise.models.solvers import adam as training

ROW_COUNT = 50
FEATURE_COUNT = 64
CLASS_COUNT = 2
LEARNING_RATE = 0.003


def make_parameter(array):
    return nn.Parameter(torch.tensor(np.ascontiguousarray(array)))


def build_convolution(unit, kernel_size, stride):
    kernel = np.vstack(unit["kernel"])
    inputs, outputs = len(kernel) // kernel_size, kernel.shape[1]
    layer = nn.Conv1d(inputs, outputs, kernel_size, stride, kernel_size // 2, bias=False)
    layer.weight = make_parameter(kernel.reshape(kernel_size, inputs, outputs).T)
    norm = nn.BatchNorm1d(outputs)
    norm.weight, norm.bias = map(make_parameter, unit["affine"])
    return nn.Sequential(layer, norm)


def build_linear(weights):
    layer = nn.Linear(*weights["kernel"].shape)
    layer.weight, layer.bias = make_parameter(weights["kernel"].T), make_parameter(weights["bias"])
    return layer


def build_bilstm(weights):
    layer = nn.LSTM(len(weights["kernel"]), LSTM_UNITS, bidirectional=True)
    for direction, suffix in enumerate(["l0", "l0_reverse"]):
        layer.get_parameter(f"bias_hh_{suffix}").data.zero_()
        for torch_name, array in [("weight_ih", weights["kernel"].T), ("bias_ih", weights["bias"])]:
            gates = layer.get_parameter(f"{torch_name}_{suffix}").data.unflatten(0, (4, LSTM_UNITS))
            # PyTorch's forget gate and recurrent weights keep their random values.
            gates[[0, 2, 3]] = torch.tensor(array).unflatten(0, (3, 2, LSTM_UNITS))[:, direction]
    return layer


class Block(nn.Module):
    def __init__(self, first, second):
        super().__init__()
        self.stride = 3 * first["affine"].shape[1] // len(np.vstack(first["kernel"]))
        self.inner = nn.Sequential(
            build_convolution(first, 3, self.stride), nn.ReLU(), build_convolution(second, 3, 1)
        )

    def forward(self, signal):
        shortcut = signal.unflatten(2, (-1, self.stride)).permute(0, 3, 1, 2).flatten(1, 2)
        return torch.relu(self.inner(signal) + shortcut)


class TorchNetwork(nn.Module):
    """The network from PyTorch's own layers, with foldwise's weights."""

    def __init__(self, weights):
        super().__init__()
        blocks = []
        for stage in weights["runs"]:
            if stage[0]["affine"].ndim == 2:
                blocks.append(Block(*stage))
            else:
                for index in range(len(stage[0]["affine"])):
                    blocks.append(Block(*({name: unit[name][index] for name in unit} for unit in stage)))
        self.gains = make_parameter(weights["gains"])
        self.resnet = nn.Sequential(
            build_convolution(weights["stem"], 7, 2), nn.ReLU(), nn.MaxPool1d(3, 2, 1), *blocks
        )
        self.lstms = nn.ModuleList(map(build_bilstm, weights["bilstm"]))
        self.dense = nn.Sequential(
            build_linear(weights["dense"][0]), nn.ReLU(), build_linear(weights["dense"][1])
        )

    def forward(self, inputs, masks):
        signal = self.resnet((inputs * (GAIN_SCALE * self.gains)).transpose(1, 2))
        hidden = nn.functional.adaptive_avg_pool1d(signal.transpose(1, 2).flatten(1)[None], LSTM_INPUTS)
        for layer, mask in zip(self.lstms, masks, strict=True):
            hidden = layer(hidden)[0] * mask
        return self.dense(hidden[0])


def make_torch_step(weights, batch, fused):
    network = TorchNetwork(weights)
    adam = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, weight_decay=training.WEIGHT_DECAY, fused=fused
    )
    inputs, targets, row_weights, class_mask, masks = map(torch.tensor, batch)

    def run_step():
        adam.zero_grad()
        outputs = network(inputs, masks)
        ((outputs - targets) ** 2 @ class_mask / class_mask.sum() * row_weights).mean().backward()
        adam.step()
        return outputs.detach().numpy(), network.gains.grad.numpy()

    return run_step


def compare_with_torch(width, rounds):
    rng = np.random.default_rng(0)
    config = training.TrainingConfig(RESNET_BILSTM, width, 1, 1, LEARNING_RATE, 0.2, 0, ROW_COUNT)
    layout = build_input_layout(FEATURE_COUNT, rng)
    targets = np.eye(CLASS_COUNT)[np.arange(ROW_COUNT) % CLASS_COUNT]
    rows = training.Batch(rng.normal(size=(ROW_COUNT, FEATURE_COUNT)), targets, np.ones(ROW_COUNT))
    batch = training.make_batch(config, rows, layout, rng)
    weights, *remaining_state = training.init_state(config, layout.shape[1], CLASS_COUNT, rng)
    # Perturb the weights: residual branches are initially inactive, which would hide differences in them.
    weights = jax.tree.map(
        lambda array: np.array(array) + rng.normal(0, 0.03, array.shape).astype("f"), weights
    )
    state = jax.device_put((jax.tree.map(np.copy, weights), *remaining_state))

    def run_foldwise_step():
        nonlocal state
        state, outputs = jax.block_until_ready(
            training.train_step(config.architecture, state, batch, np.float32(LEARNING_RATE))
        )
        # After one step, Adam's first moment is 0.1 times the gradient.
        return np.array(outputs), 10 * np.array(state[2].mu["gains"])

    step_functions = {
        "PyTorch": make_torch_step(weights, batch, False),
        "with fused Adam": make_torch_step(weights, batch, True),
    }
    start = process_time()
    first_result = run_foldwise_step()
    print(f"width {width}: compiled in {process_time() - start:.1f} s")
    for name, actual, expected in zip(
        ["outputs", "input gradient"], first_result, step_functions["PyTorch"](), strict=True
    ):
        difference = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        print(f"  relative difference in {name}: {difference:.0e}")
        assert difference < 0.01
    step_functions = {"foldwise": run_foldwise_step} | step_functions
    seconds = {name: [] for name in step_functions}
    for _ in range(3):  # interleaved, so that machine load affects all equally
        for name, step in step_functions.items():
            for _ in range(rounds):
                start = process_time()
                step()
                seconds[name].append(process_time() - start)
    for name, times in seconds.items():
        ratio = np.median(times) / np.median(seconds["foldwise"])
        print(f"  {name:16} {1000 * np.median(times):6.1f} ms  x{ratio:.1f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    compare_with_torch(width=8, rounds=20)
    compare_with_torch(width=64, rounds=6)
