"""Programs for several devices, which the tests run in one process and across several."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from helpers import assert_same, normal
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def ring(step):
    count = lax.axis_size("x")
    return [(i, (i + step) % count) for i in range(count)]


def halves():
    return np.arange(lax.axis_size("x")).reshape(2, -1).tolist()


def pass_around(x):
    return lax.fori_loop(0, 3, lambda i, y: lax.ppermute(y, "x", ring(1)) * 0.5 + x, x)


COLLECTIVES = {
    "psum": lambda x: lax.psum((x, x > 0, x.sum()), "x")[0] + x,
    "large_psum": lambda x: lax.psum(jnp.tile(x, (101, 7))[:-1, :-1], "x") + x[0, 0],
    "complex_psum": lambda x: (lax.psum(x * (1 + 2j), "x") * x).imag,
    "psum_in_groups": lambda x: lax.psum(x, "x", axis_index_groups=halves()),
    "pmax_and_pmin": lambda x: lax.pmax(x, "x") - lax.pmin((9 * x).astype(jnp.int8), "x") + x,
    "all_gather": lambda x: lax.all_gather(x, "x", axis=1, tiled=True),
    "stacked_gather": lambda x: lax.all_gather(x.astype(jnp.bfloat16), "x", axis=2),
    "psum_scatter": lambda x: lax.psum_scatter(x, "x", scatter_dimension=1, tiled=True),
    "all_to_all": lambda x: lax.all_to_all(x, "x", 1, 0, tiled=True),
    "ppermute": lambda x: lax.ppermute(x, "x", ring(1)[1:]),
    "axis_index": lambda x: x + lax.axis_index("x"),
    "in_a_loop": pass_around,
    "gradient": jax.grad(lambda x: (lax.all_gather(x, "x") ** 2 * lax.axis_index("x")).sum()),
}


def put(values, mesh, specs):
    """Each process makes only its own shards."""

    def one(value, spec):
        sharding = NamedSharding(mesh, spec)
        return jax.make_array_from_callback(value.shape, sharding, value.__getitem__)

    return jax.tree.map(one, values, specs)


def assert_same_shards(got, want):
    """On each device of this process."""
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert ours.sharding.device_set <= set(jax.devices("pliant"))
        assert theirs.sharding.device_set <= set(jax.devices("cpu"))
        for a, b in zip(ours.addressable_shards, theirs.addressable_shards, strict=True):
            assert a.index == b.index
            assert_same(np.asarray(a.data), np.asarray(b.data))


def compare(run, count):
    """`run` takes the devices."""
    got, want = (run(np.array(jax.devices(name)[:count])) for name in ("pliant", "cpu"))
    assert_same_shards(got, want)


def check_collective(name, count):
    def run(devices):
        mesh = Mesh(devices, ("x",))
        mapped = jax.shard_map(
            COLLECTIVES[name], mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False
        )
        return jax.jit(mapped)(put(normal(3 * count, 16), mesh, P("x")))

    compare(run, count)


def make_weights(width=32):
    shapes = {
        "embed": (64, width),
        "qkv": (2, width, 3, 8, width // 8),
        "out": (2, 8, width // 8, width),
        "up": (2, width, 4 * width),
        "down": (2, 4 * width, width),
    }
    return {name: normal(*shape) / np.float32(width**0.5) for name, shape in shapes.items()}


def loss_of(weights, tokens, by_rows):
    def pin(x):
        return x if by_rows is None else lax.with_sharding_constraint(x, by_rows)

    def layer(x, w):
        x = pin(x)
        q, k, v = jnp.unstack(jnp.einsum("btd,dshe->sbthe", jax.nn.standardize(x), w["qkv"]))
        mixed = jnp.einsum(
            "bhqk,bkhe->bqhe", jax.nn.softmax(jnp.einsum("bqhe,bkhe->bhqk", q, k)), v
        )
        x += jnp.einsum("bthe,hed->btd", mixed, w["out"])
        return x + jax.nn.gelu(x @ w["up"]) @ w["down"], None

    layers = {name: value for name, value in weights.items() if name != "embed"}
    logits = pin(lax.scan(layer, pin(weights["embed"][tokens]), layers)[0]) @ weights["embed"].T
    targets = jnp.roll(tokens, -1, axis=1)[..., None]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets, -1).mean()


def train_step(state, tokens, by_rows):
    weights, momentum = state
    loss, gradients = jax.value_and_grad(loss_of)(weights, tokens, by_rows)
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, gradients)
    return (jax.tree.map(lambda w, m: w - 0.1 * m, weights, momentum), momentum), loss


def specs_of(data=None, model=None):
    """The weights are cut along the model's width by `data`, and by heads and units by `model`."""
    return {
        "embed": P(None, data),
        "qkv": P(None, data, None, model),
        "out": P(None, model, None, data),
        "up": P(None, data, model),
        "down": P(None, model, data),
    }


# The shape of the mesh, and the specs of the weights.
PARALLELISMS = {
    "data": ((-1, 1), specs_of()),
    "tensor": ((1, -1), specs_of(model="model")),
    "fully_sharded": ((-1, 1), specs_of(data="data")),
    "mixed": ((-1, 2), specs_of(data="data", model="model")),
}


def prepare_training(name, devices, width=32):
    """Gives the step, its state, and a function from a batch's shape to its tokens."""
    shape, specs = PARALLELISMS[name]
    mesh = Mesh(devices.reshape(shape), ("data", "model"))
    state = tuple(put(make_weights(width), mesh, specs) for _ in range(2))
    shardings = jax.tree.map(lambda x: x.sharding, state), NamedSharding(mesh, P())

    def batch(*shape):
        return put(
            np.random.default_rng(0).integers(64, size=shape, dtype=np.int32), mesh, P("data")
        )

    # Where one axis of the mesh cuts both rows and weights, programs say which the activations
    # follow. "mixed" leaves it open, so that many are resharded.
    by_rows = NamedSharding(mesh, P("data")) if name == "fully_sharded" else None
    step = functools.partial(train_step, by_rows=by_rows)
    return jax.jit(step, out_shardings=shardings, donate_argnums=0), state, batch


def check_training(name, count):
    def run(devices):
        step, state, batch = prepare_training(name, devices)
        return step(step(state, batch(8, 5))[0], batch(8, 5))

    compare(run, count)
