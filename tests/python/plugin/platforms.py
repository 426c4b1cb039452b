from pathlib import Path

import jax
import numpy as np

import pliant

LIBRARY = Path(pliant._native.__file__).with_name("pjrt_c_api_pliant_plugin.so")


def on_cpu(fun, *args):
    """Runs `fun` with XLA, whose results the plugin's are compared with."""
    with jax.default_device(jax.devices("cpu")[0]):
        results = fun(*args)
    assert platforms_of(results) == {"cpu"}
    return results


def on_pliant(fun, *args):
    results = fun(*args)
    assert platforms_of(results) == {"pliant"}
    return results


def platforms_of(tree):
    return {platform_of(leaf.device) for leaf in jax.tree.leaves(tree)}


def platform_of(device):
    """The name that gives the device in `jax.devices`. Its own `platform` is `cpu` for both."""
    return next(name for name in ("pliant", "cpu") if device in jax.devices(name))


def placed(values, offset):
    """A copy of `values` that starts `offset` bytes after a multiple of 64."""
    memory = np.empty(values.nbytes + 128, np.uint8)
    start = -memory.ctypes.data % 64 + offset
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy
