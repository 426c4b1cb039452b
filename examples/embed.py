"""Sentence search with all-MiniLM-L6-v2, written in plain JAX and compiled once by Pliant.

Each sentence runs at its own length, with no padding. The script checks the embeddings against
ONNX Runtime's, times the same function under `jax.jit`, and answers a query.
"""

import argparse
import json
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import pliant

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
TOLERANCE = 1e-4

EVENTS = [
    "the baker took a tray of rye loaves out of the oven",
    "a violinist rehearsed the slow movement",
    "the goalkeeper saved a penalty",
    "astronomers measured the orbit of a distant comet",
    "the central bank raised interest rates",
    "a puppy chased its tail",
    "the surgeon repaired a torn ligament",
    "heavy rain flooded the lower streets",
    "an engineer traced the crash to a memory leak",
    "the night train left for the coast",
    "farmers brought in the last of the wheat",
    "the jury reached a verdict",
    "a climber fixed ropes below the summit",
    "children built a castle of sand",
    "the museum restored a medieval tapestry",
    "fishermen mended their nets",
    "the senate argued about the budget",
    "a gardener pruned the apple trees",
    "students crammed for the chemistry exam",
    "the mechanic replaced a worn clutch",
]
DETAILS = [
    "on Tuesday",
    "before dawn",
    "for the third time this year",
    "to nobody's great surprise",
    "while a small crowd looked on from across the road",
    "just as the forecast had promised",
    "although it had been a long and tiring week for everyone involved",
    "according to the local newspaper",
    "at last",
    "in the middle of an unusually cold spring",
]
MOST_SENTENCES = len(EVENTS) * (1 + len(DETAILS) ** 2)  # with no, one or two details


def make_sentences(count: int) -> list[str]:
    """Distinct sentences of about 30 lengths. Each length costs `jax.jit` a second or two."""
    rng = random.Random(0)
    sentences: dict[str, None] = {}
    while len(sentences) < count:
        text = ", ".join([rng.choice(EVENTS), *rng.sample(DETAILS, rng.randrange(3))])
        sentences[f"{text[0].upper()}{text[1:]}."] = None
    return list(sentences)


def make_model(config: dict) -> Callable[..., jax.Array]:
    """Gives `embed(weights, tokens)`: BERT, then the mean over the tokens, scaled to length 1.

    Padded tokens also need the mask `is_text`.
    """
    heads = config["num_attention_heads"]

    def within(weights: dict, prefix: str) -> dict:
        return {key.removeprefix(prefix): x for key, x in weights.items() if key.startswith(prefix)}

    def norm(weights: dict, name: str, x: jax.Array) -> jax.Array:
        variance = x.var(-1, keepdims=True) + config["layer_norm_eps"]
        x = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(variance)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    @jax.jit  # so that all layers share one trace
    def layer(weights: dict, x: jax.Array, is_text: jax.Array | None) -> jax.Array:
        def dense(name: str, x: jax.Array) -> jax.Array:
            return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

        q, k, v = (
            dense(f"attention.self.{part}", x).reshape(x.shape[0], heads, x.shape[1] // heads)
            for part in ("query", "key", "value")
        )
        scores = jnp.einsum("qhd,khd->hqk", q, k) * q.shape[-1] ** -0.5
        attention = jax.nn.softmax(scores, where=is_text)
        mixed = jnp.einsum("hqk,khd->qhd", attention, v).reshape(x.shape)
        x = norm(weights, "attention.output", x + dense("attention.output.dense", mixed))
        hidden = jax.nn.gelu(dense("intermediate.dense", x), approximate=False)
        return norm(weights, "output", x + dense("output.dense", hidden))

    def embed(weights: dict, tokens: jax.Array, is_text: jax.Array | None = None) -> jax.Array:
        x = norm(
            weights,
            "embeddings",
            weights["embeddings.word_embeddings.weight"][tokens]
            + weights["embeddings.position_embeddings.weight"][: tokens.shape[0]]
            + weights["embeddings.token_type_embeddings.weight"][0],
        )
        for index in range(config["num_hidden_layers"]):
            x = layer(within(weights, f"encoder.layer.{index}."), x, is_text)
        mean = x.mean(0, where=None if is_text is None else is_text[:, None])
        return mean / jnp.linalg.norm(mean)

    return embed


def load_weights() -> dict[str, jax.Array]:
    """PyTorch stores a dense layer as [out, in]. The model above takes [in, out]."""
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return {
        name: jnp.asarray(array.T if name.startswith("encoder.") else array)
        for name, array in stored.items()
    }


def embed_with_onnx(corpus: list[np.ndarray]) -> np.ndarray:
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"))
    means = []
    for tokens in corpus:
        ids = tokens[None].astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        means.append(session.run(["last_hidden_state"], inputs)[0][0].mean(0))
    return np.stack(means) / np.linalg.norm(means, axis=1, keepdims=True)


def embed_all(label: str, embed: Callable, weights: dict, corpus: list[np.ndarray]) -> np.ndarray:
    """Goes over the corpus twice. The first pass includes all tracing and compiling."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        embeddings = np.stack([np.asarray(embed(weights, tokens)) for tokens in corpus])
        seconds.append(time.perf_counter() - start)
    print(
        f"{label:10}  first pass {seconds[0]:6.2f} s   second pass {seconds[1]:6.2f} s", flush=True
    )
    return embeddings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="Who is making bread?")
    parser.add_argument("--sentences", type=int, default=500)
    options = parser.parse_args()
    os.environ["PLIANT_CACHE_DIR"] = ""  # XLA has no cache on disk here either.
    if not 1 <= options.sentences <= MOST_SENTENCES:
        parser.error(f"--sentences must be from 1 to {MOST_SENTENCES}")

    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    weights, model = load_weights(), make_model(config)

    def tokenize(text: str) -> np.ndarray:
        return np.array(tokenizer.encode(text, padding=None).ids, np.int32)

    sentences = make_sentences(options.sentences)
    corpus = [tokenize(sentence) for sentence in sentences]
    lengths = {len(tokens) for tokens in corpus}
    print(f"{len(corpus)} sentences of {min(lengths)} to {max(lengths)} tokens")

    longest = config["max_position_embeddings"]
    embed = pliant.jit(model, shapes=(None, "seq"), constraints=(f"seq <= {longest}",))
    embeddings = embed_all("pliant.jit", embed, weights, corpus)
    embed_all("jax.jit", jax.jit(model), weights, corpus)
    print(
        f"compiles: Pliant {pliant.stats()['compiles']}, XLA {len(lengths)} (one for each length)"
    )

    error = np.abs(embeddings - embed_with_onnx(corpus)).max()
    print(f"largest difference from ONNX Runtime: {error:.1e} (allowed: {TOLERANCE:.0e})")

    print(f"\nnearest to {options.query!r}:")
    scores = embeddings @ np.asarray(embed(weights, tokenize(options.query)))
    for index in np.argsort(-scores)[:3]:
        print(f"  {scores[index]:.2f}  {sentences[index]}")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
