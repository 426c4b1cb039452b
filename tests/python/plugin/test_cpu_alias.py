"""The plugin calls its platform `cpu`, and is still told from XLA's platform of that name."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import run_python
from jax import lax
from jax.experimental import topologies
from jax.extend.core import Primitive
from jax.interpreters import mlir
from numpyro import handlers, plate
from platforms import on_cpu, on_pliant

import pliant


def which_branch(x):
    return lax.platform_dependent(x, pliant=lambda x: x + 1, cpu=lambda x: x + 2)


def test_everything_that_has_a_platform_says_cpu():
    x = jnp.zeros(3)
    assert jax.devices() == jax.devices("pliant")
    assert x.device == jax.devices()[0]
    names = x.device.platform, x.device.client.platform, x.device.default_memory().platform
    assert {jax.default_backend(), x.platform(), *names} == {"cpu"}
    (described,) = topologies.get_topology_desc(platform="pliant").devices
    assert described.platform == "cpu"


def test_the_name_cpu_still_gives_xla():
    assert not set(jax.devices("cpu")) & set(jax.devices())
    f = jax.jit(which_branch)
    assert (on_pliant(f, 0), on_cpu(f, 0)) == (1, 2)


def test_an_error_tells_the_two_apart():
    ours, theirs = (jax.device_put(1, jax.devices(name)[0]) for name in ("pliant", "cpu"))
    with pytest.raises(ValueError, match=r"on platform PLIANT and .* on platform CPU"):
        ours + theirs


def test_a_numpy_array_is_taken_without_a_copy():
    assert on_pliant(lambda: jnp.asarray(np.ones(4, np.float32), copy=False)).sum() == 4


def test_a_library_takes_its_path_for_cpus():
    def minibatch():
        with handlers.seed(rng_seed=0), plate("rows", 50, subsample_size=5) as rows:
            return rows

    # NumPyro draws other rows on a platform that it takes for an accelerator.
    script = """
        from numpyro import handlers, plate
        with handlers.seed(rng_seed=0), plate("rows", 50, subsample_size=5) as rows:
            print(rows.tolist())
    """
    assert str(on_pliant(minibatch).tolist()) == run_python(script, JAX_PLATFORMS="cpu").strip()


def test_lowering_for_the_default_backend_by_name_is_lowering_for_the_plugin():
    def f(x):
        return jax.pure_callback(np.negative, x, which_branch(x))

    lowered = jax.jit(f).trace(1.0).lower(lowering_platforms=(jax.default_backend(),))
    assert lowered.compile()(1.0) == -2


def test_so_is_lowering_under_an_abstract_mesh():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("d",))
    x = jax.device_put(np.zeros(4), jax.NamedSharding(mesh, jax.P("d")))
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        compiled = jax.jit(which_branch).trace(x).lower().compile()
    assert compiled(x).tolist() == [1] * 4


def test_an_export_is_for_cpu_unless_it_names_the_plugin():
    portable = jax.export.export(jax.jit(which_branch))(0)
    assert portable.platforms == ("cpu",)
    assert (on_pliant(portable.call, 0), on_cpu(portable.call, 0)) == (2, 2)
    own = jax.export.export(jax.jit(which_branch), platforms=["pliant"])(0)
    assert on_pliant(own.call, 0) == 1


def test_a_lowering_rule_gets_the_plugins_client():
    primitive, clients = Primitive("noting"), []
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(
        primitive, lambda context, x: clients.append(context.module_context.get_backend()) or [x]
    )
    jax.jit(primitive.bind).lower(1.0)
    assert clients == [jax.devices()[0].client]


def test_pliant_jit_gives_arrays_of_the_plugin():
    assert on_pliant(pliant.jit(jnp.sum, "n"), np.ones(3, np.float32)) == 3


def test_the_persistent_cache_keeps_platforms_and_devices_apart(tmp_path):
    script = """
        import jax, pliant
        for device in *jax.devices(), jax.devices("cpu")[0]:
            y = jax.jit(lambda x: x + 1)(jax.device_put(1, device))
            assert (y.device, y.item()) == (device, 2)
        print(pliant.stats()["compiles"] > 0)
    """
    settings = {
        "JAX_PLATFORMS": "pliant",
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert [run_python(script, **settings).strip() for _ in range(2)] == ["True", "False"]
