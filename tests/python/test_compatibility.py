"""The versions of JAX that Pliant takes, and what it says about others."""

import tomllib

import jax
import pytest
from helpers import ROOT, normal, run_python

import pliant
from pliant._jax import compatibility, staging

MESSAGE = r"private parts of JAX that have moved.*tested with JAX 0\.10\.2 to"


def test_this_jax_is_at_one_end_of_the_packages_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert f"jax>={compatibility.OLDEST},<={compatibility.NEWEST}" in project["dependencies"]
    assert jax.__version__ in (compatibility.OLDEST, compatibility.NEWEST)


@pytest.mark.parametrize(
    ("module", "name"),
    [(staging.api_util, "fun_signature"), (staging.effects, "JaxprInputEffect")],
)
def test_jit_says_that_a_private_part_has_moved(module, name, monkeypatch):
    moved = type(module)(module.__name__)
    vars(moved).update({key: value for key, value in vars(module).items() if key != name})
    monkeypatch.setattr(staging, module.__name__.rpartition(".")[2], moved)
    with pytest.raises(ImportError, match=MESSAGE) as raised:
        pliant.jit(lambda x: jax.debug.print("{}", x), "n")(normal(3))
    assert name in str(raised.value)


def test_so_does_the_import():
    script = """
        import sys, jax
        sys.modules["jax._src.export"] = None
        try:
            import pliant
        except ImportError as error:
            print(error)
    """
    assert "private parts of JAX that have moved" in run_python(script)


def test_the_users_own_mistake_stays_as_it_is():
    with pytest.raises(AttributeError, match="no_such_function"):
        pliant.jit(lambda x: jax.numpy.no_such_function(x), "n")(normal(3))
