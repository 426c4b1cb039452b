"""Greedy text generation with distilgpt2, with the whole loop inside one compiled call.

The prompt has any length, the key/value cache grows by one row a step, and the result is as long
as the text turns out to be. The script checks the tokens against a plain JAX loop's.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import pliant

MODEL = "distilbert/distilgpt2"
PROMPTS = [
    "The old lighthouse keeper",
    "A compiler that knows nothing about the sizes of its arrays can still",
    "This article was updated on Monday. All rights reserved",
]

Cache = list[tuple[jax.Array, jax.Array]]  # each layer's keys and values, as [tokens, heads, width]


class Gpt2:
    def __init__(self, config: dict) -> None:
        self.layers, self.heads = config["n_layer"], config["n_head"]
        self.head_width = config["n_embd"] // self.heads
        self.epsilon = config["layer_norm_epsilon"]
        self.longest, self.end_of_text = config["n_positions"], config["eos_token_id"]

    def empty_cache(self) -> Cache:
        return [(jnp.zeros((0, self.heads, self.head_width)),) * 2] * self.layers

    def predict(self, weights: dict, tokens: jax.Array, cache: Cache) -> tuple[jax.Array, Cache]:
        """Gives the state after each token, and the cache with these tokens in it."""

        def dense(name: str, x: jax.Array) -> jax.Array:
            return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

        def norm(name: str, x: jax.Array) -> jax.Array:
            x = jax.nn.standardize(x, epsilon=self.epsilon, algorithm="stable")
            return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

        positions = cache[0][0].shape[0] + jnp.arange(tokens.shape[0])
        x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
        grown = []
        for index, (keys, values) in enumerate(cache):
            layer = f"h.{index}"
            projected = dense(f"{layer}.attn.c_attn", norm(f"{layer}.ln_1", x))
            q, k, v = jnp.unstack(projected.reshape(-1, 3, self.heads, self.head_width), axis=1)
            keys, values = jnp.concatenate([keys, k]), jnp.concatenate([values, v])
            grown.append((keys, values))
            scores = jnp.einsum("qhd,khd->hqk", q, keys) * self.head_width**-0.5
            is_visible = jnp.arange(keys.shape[0]) <= positions[:, None]
            attention = jax.nn.softmax(jnp.where(is_visible, scores, -jnp.inf))
            mixed = jnp.einsum("hqk,khd->qhd", attention, values).reshape(x.shape)
            x += dense(f"{layer}.attn.c_proj", mixed)
            hidden = jax.nn.gelu(dense(f"{layer}.mlp.c_fc", norm(f"{layer}.ln_2", x)))
            x += dense(f"{layer}.mlp.c_proj", hidden)
        return norm("ln_f", x), grown

    def next_token(self, weights: dict, state: jax.Array) -> jax.Array:
        return (weights["wte.weight"] @ state).argmax()

    def generate(self, weights: dict, prompt: jax.Array, most: jax.Array) -> jax.Array:
        """Gives up to `most` new tokens. `jax.jit` refuses this loop, because its carry grows."""

        def goes_on(carry: tuple[jax.Array, Cache]) -> jax.Array:
            tokens, _ = carry
            return (tokens[-1] != self.end_of_text) & (tokens.shape[0] < most)

        def step(carry: tuple[jax.Array, Cache]) -> tuple[jax.Array, Cache]:
            tokens, cache = carry
            states, cache = self.predict(weights, tokens[-1][None], cache)
            return jnp.append(tokens, self.next_token(weights, states[0])), cache

        states, cache = self.predict(weights, prompt, self.empty_cache())
        first = self.next_token(weights, states[-1])
        return jax.lax.while_loop(goes_on, step, (first[None], cache))[0]


def load_model() -> tuple[Gpt2, dict[str, jax.Array]]:
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {name.removeprefix("transformer."): jnp.asarray(x) for name, x in stored.items()}
    return Gpt2(config), weights


def generate_plainly(model: Gpt2, weights: dict, prompt: list[int], most: int) -> list[int]:
    """A loop in Python with no cache. The text is padded, so that XLA compiles once for it."""
    text = np.zeros(len(prompt) + most, np.int32)
    text[: len(prompt)] = prompt

    @jax.jit
    def token_at(weights: dict, text: jax.Array, place: int) -> jax.Array:
        states, _ = model.predict(weights, text, model.empty_cache())
        return model.next_token(weights, states[place - 1])

    for place in range(len(prompt), len(text)):
        text[place] = token_at(weights, text, place)
        if text[place] == model.end_of_text:
            break
    return text[len(prompt) : place + 1].tolist()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=PROMPTS)
    parser.add_argument("--tokens", type=int, default=24, help="the most to add to a prompt")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")

    model, weights = load_model()
    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    generate = pliant.jit(model.generate, shapes=(None, "prompt", None))
    are_equal = True
    for text in options.prompts:
        prompt = tokenizer.encode(text).ids or [model.end_of_text]
        if len(prompt) + options.tokens > model.longest:
            parser.error(f"a prompt and its new tokens may have {model.longest} tokens at most")
        start = time.perf_counter()
        tokens = generate(weights, np.array(prompt, np.int32), options.tokens).tolist()
        seconds = time.perf_counter() - start
        is_equal = tokens == generate_plainly(model, weights, prompt, options.tokens)
        are_equal &= is_equal
        print(f"{text!r} -> {tokenizer.decode(tokens)!r}")
        print(
            f"  {len(prompt)} + {len(tokens)} tokens in {seconds:.2f} s, "
            f"to the {'end of the text' if tokens[-1] == model.end_of_text else 'limit'}; "
            f"plain JAX gives {'the same' if is_equal else 'OTHER'} tokens"
        )
    print(f"compiles: {pliant.stats()['compiles']}")
    return 0 if are_equal else 1


if __name__ == "__main__":
    sys.exit(main())
