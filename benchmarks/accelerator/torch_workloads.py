"""Some programs of workloads.py in PyTorch, with the same arguments and results."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional
from workloads import Tree, affine


def layer_norm(x: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def mlp(layers: Tree, x: torch.Tensor) -> torch.Tensor:
    for layer in layers[:-1]:
        x = functional.gelu(affine(layer, x), approximate="tanh")
    return affine(layers[-1], x)


def encoder(weights: Tree, tokens: torch.Tensor) -> torch.Tensor:
    x = weights["embed"][tokens]
    for block in weights["blocks"]:
        parts = affine(block["qkv"], layer_norm(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (-1, 64)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v)
        x = x + affine(block["out"], mixed.transpose(1, 2).flatten(2))
        x = x + mlp(block["mlp"], layer_norm(x))
    return layer_norm(x).mean(1)


def softmax(_: Tree, x: torch.Tensor) -> torch.Tensor:
    return layer_norm(x).softmax(-1)


def n_body(_: Tree, positions: torch.Tensor) -> torch.Tensor:
    delta = positions[None] - positions[:, None]
    return (delta * ((delta**2).sum(-1, keepdim=True) + 0.1).rsqrt() ** 3).sum(1)


def nearest(_: Tree, queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    return (2 * queries @ points.T - (points**2).sum(-1)).topk(8).values


def lorenz_curve(_: Tree, values: torch.Tensor) -> torch.Tensor:
    return values.abs().sort().values.cumsum(0) / values.abs().sum()


def compiled(name: str) -> Callable[..., Any]:
    torch.set_float32_matmul_precision("high")  # This allows tf32, as JAX does by default.
    return torch.compile(globals()[name], dynamic=True)


def put(tree: Tree, device: str) -> Tree:
    return jax.tree.map(lambda array: torch.from_numpy(array).to(device), tree)


def finish(tree: Tree) -> Tree:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return tree


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
