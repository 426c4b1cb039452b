"""A `pliant.jit` function within other transformations, and modules as its arguments."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal
from jax import lax

import pliant


def layer(w, x):
    return {"y": jnp.tanh(x @ w), "best": (x @ w).argmax(-1)}


def loss(f):
    return lambda w, x: (f(w, x)["y"] ** 2).sum()


TRANSFORMED = {
    "jit": jax.jit,
    "grad": lambda f: jax.grad(loss(f), (0, 1)),
    "jvp": lambda f: lambda w, x: jax.jvp(lambda w: f(w, x)["y"], (w,), (w + 1,)),
    "vmap": lambda f: lambda w, x: jax.vmap(f, (None, 1))(w, jnp.stack([x, -x], 1)),
    "hessian": lambda f: jax.hessian(loss(f)),
    "grad_of_grad": lambda f: jax.grad(lambda w, x: jax.grad(loss(f))(w, x).sum()),
    "jit_of_grad": lambda f: jax.jit(jax.value_and_grad(loss(f))),
    "grad_of_jit": lambda f: jax.grad(jax.jit(loss(f))),
    "scan": lambda f: jax.grad(lambda w, x: lax.map(lambda t: loss(f)(t * w, x), w[0]).sum()),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(loss(f))),
    "pliant": lambda f: pliant.jit(jax.grad(loss(f)), shapes=(None, "k, 4")),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_transformed_with_no_compile_for_a_new_size(name):
    transform, w = TRANSFORMED[name], normal(4, 3)
    ours, theirs = transform(pliant.jit(layer, shapes=(None, "n, 4"))), transform(layer)
    before = pliant.stats()["compiles"]
    assert_same(ours(w, normal(5, 4)), theirs(w, normal(5, 4)))
    assert pliant.stats()["compiles"] > before
    want = theirs(w, normal(7, 4))
    with counting(compiles=0):
        assert_same(ours(w, normal(7, 4)), want)


def test_under_jax_jit_it_is_an_ffi_call():
    f = pliant.jit(lambda x, key: x[x > 0].sum() + jax.random.normal(key), shapes=("n", ""))
    args = normal(9), jax.random.key(1)
    assert "custom_call @pliant_call" in jax.jit(f).lower(*args).as_text()
    assert_same(jax.jit(f)(*args), f(*args))


def test_under_jax_jit_a_result_cannot_depend_on_data_for_its_size():
    with pytest.raises(TypeError, match="a result of unique has a size that depends on data"):
        jax.jit(pliant.jit(jnp.unique))(normal(3))


def test_under_grad_it_can():
    f = pliant.jit(lambda x: x[x > 0] ** 2, shapes="n")
    for x in (normal(6), normal(9), -abs(normal(3))):
        assert_same(jax.grad(lambda x: f(x).sum())(x), 2 * np.maximum(x, 0))


def test_the_gradient_of_sizes_that_turn_out_equal_or_empty():
    def fun(x):
        return jnp.cumprod(x[x > 0] + x[~(x <= 0)])

    f = pliant.jit(fun, shapes="n")
    for x in map(jnp.asarray, (normal(4), -abs(normal(4)))):
        assert_same(jax.grad(lambda x: f(x).sum())(x), jax.grad(lambda x: fun(x).sum())(x))


def test_the_gradient_of_a_while_loop_from_outside():
    f = pliant.jit(lambda x: lax.while_loop(lambda y: y < 9, lambda y: y * x, x))
    assert_same(jax.jit(jax.grad(f))(2.0), jnp.float32(32))


def test_a_custom_gradient_is_kept():
    flipped = jax.custom_vjp(lambda x: x)
    flipped.defvjp(lambda x: (x, None), lambda _, g: (-g,))
    assert jax.grad(pliant.jit(lambda x: 3 * flipped(x)))(1.0) == -3


def test_a_closure_over_a_traced_value():
    x = normal(7)

    def outer(w):
        return pliant.jit(lambda x: (w * x)[x > 0].sum(), shapes="n")(x)

    assert_same(jax.grad(outer)(2.0), x[x > 0].sum())
    assert_same(jax.jit(outer)(2.0), 2 * x[x > 0].sum())


def test_a_named_axis_reaches_inside():
    f = pliant.jit(lambda x: x / lax.psum(x, "i"))
    assert_same(jax.vmap(f, axis_name="i")(jnp.array([1.0, 3.0])), jnp.array([0.25, 0.75]))


def test_nothing_is_donated_under_a_transformation():
    x = jnp.arange(3.0)
    f = pliant.jit(lambda x: x * x, donate_argnums=0)
    assert_same(jax.grad(lambda x: f(x).sum())(x), 2 * x)


def test_an_effect_happens_once():
    seen = []
    f = pliant.jit(lambda x: jax.debug.callback(seen.append, x) or x * x)
    jax.grad(f)(3.0)
    jax.jit(lambda x: (f(x), x)[1])(4.0)
    jax.effects_barrier()
    assert seen == [3, 4]


def test_a_flax_module_as_an_argument():
    from flax import nnx

    class Net(nnx.Module):
        def __init__(self, rngs):
            self.embed, self.norm = nnx.Embed(9, 8, rngs=rngs), nnx.LayerNorm(8, rngs=rngs)
            self.attend = nnx.MultiHeadAttention(2, 8, decode=False, rngs=rngs)

        def __call__(self, tokens):
            return self.attend(self.norm(self.embed(tokens)))

    def step(net, tokens):
        gradient = jax.grad(lambda net: (net(tokens) ** 2).mean())(net)
        return jax.tree.map(lambda w, g: w - 0.1 * g, net, gradient)

    ours = theirs = Net(nnx.Rngs(0))
    f = pliant.jit(step, shapes=(None, "n"))
    with counting(traces=1):
        for n in (3, 5, 8):
            ours, theirs = f(ours, np.arange(n)), jax.jit(step)(theirs, np.arange(n))
    # Softmax ignores the keys' bias, so its updates are sums of terms near 0.01 that cancel.
    assert_same(ours, theirs, scale=0.01)


def test_an_equinox_module_as_an_argument_and_a_result():
    key = jax.random.key(0)
    net = eqx.nn.Sequential([eqx.nn.MLP(4, 2, 8, 1, key=key), eqx.nn.Dropout(0.5)])

    def step(net, x):
        gradient = eqx.filter_grad(lambda net: jax.vmap(lambda x: net(x, key=key))(x).var())(net)
        return eqx.apply_updates(net, gradient)

    f = pliant.jit(step, shapes=(None, "n, 4"))
    with counting(traces=2):
        for n in (3, 5):
            for model in (net, eqx.nn.inference_mode(net)):
                ours, theirs = f(model, normal(n, 4)), eqx.filter_jit(step)(model, normal(n, 4))
                assert_same(*(eqx.filter(x, eqx.is_array) for x in (ours, theirs)))
                assert ours.layers[0].activation is model.layers[0].activation


@pytest.mark.parametrize("dtype", ["int4", "uint2", "float4_e2m1fn"])
def test_under_jax_jit_it_takes_the_types_that_xla_packs(dtype):
    x = np.array([1, 0, 3, 2, 1], jnp.dtype(dtype))
    np.testing.assert_array_equal(jax.jit(pliant.jit(lambda x: x[::-1]))(x), x[::-1], strict=True)
