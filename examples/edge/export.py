"""Compiles microsoft/resnet-50, with its weights, into one file for images of any size."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax import lax
from safetensors.numpy import load_file

import pliant

MODEL = "microsoft/resnet-50"


def read_json(name: str) -> dict:
    return json.loads(Path(hf_hub_download(MODEL, name)).read_text())


def make_model() -> Callable[[jax.Array], jax.Array]:
    """From the bytes of an RGB image to the probability of each class."""
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    depths, colours = read_json("config.json")["depths"], read_json("preprocessor_config.json")

    def convolve(name: str, x: jax.Array, stride: int = 1) -> jax.Array:
        """With its batch normalisation folded in."""
        gain, bias, mean, variance = (
            weights[f"resnet.{name}.normalization.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + 1e-5)
        taps = weights[f"resnet.{name}.convolution.weight"].transpose(2, 3, 1, 0) * gain
        padding, layout = [(len(taps) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(x, taps, (stride, stride), padding, dimension_numbers=layout)
        return x + (bias - mean * gain)

    def classify(image: jax.Array) -> jax.Array:
        x = (image[None] / 255 - np.float32(colours["image_mean"])) / np.float32(
            colours["image_std"]
        )
        x = jax.nn.relu(convolve("embedder.embedder", x, stride=2))
        border = ((0, 0), (1, 1), (1, 1), (0, 0))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), border)
        for stage, depth in enumerate(depths):
            for layer in range(depth):
                name = f"encoder.stages.{stage}.layers.{layer}"
                stride = 2 if stage > 0 and layer == 0 else 1
                y = jax.nn.relu(convolve(f"{name}.layer.0", x))
                y = jax.nn.relu(convolve(f"{name}.layer.1", y, stride))
                shortcut = convolve(f"{name}.shortcut", x, stride) if layer == 0 else x
                x = jax.nn.relu(shortcut + convolve(f"{name}.layer.2", y))
        logits = x.mean((0, 1, 2)) @ weights["classifier.1.weight"].T + weights["classifier.1.bias"]
        return jax.nn.softmax(logits)

    return classify


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for resnet50.pliant and labels.txt")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    jitted = pliant.jit(make_model(), shapes="height, width, 3")
    executable = jitted.compile(np.zeros((224, 224, 3), np.uint8))
    executable.save(folder / "resnet50.pliant", target=["x86-64", "aarch64"])
    names = read_json("config.json")["id2label"]
    (folder / "labels.txt").write_text("".join(f"{names[str(i)]}\n" for i in range(len(names))))
