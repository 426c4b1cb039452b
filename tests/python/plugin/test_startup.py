import subprocess
import sys

from helpers import ROOT, run_python


def test_nothing_is_loaded_unless_the_platform_is_named():
    script = """
        import logging, pathlib, sys, jax
        logging.disable()  # JAX warns of an accelerator that it cannot use.
        print(jax.default_backend(), "jax_plugins.pliant" in sys.modules, "pliant" in sys.modules)
        print("pliant_plugin" in pathlib.Path("/proc/self/maps").read_text())
    """
    assert run_python(script, JAX_PLATFORMS="").split() == ["cpu", "True", "False", "False"]


def test_a_sample_of_jaxs_primitive_harnesses():
    command = [
        sys.executable,
        ROOT / "tools/harnesses.py",
        "--sample=1",
        "--limit=50",
        "--need=100",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith("50 of 50 pass")


def test_xlas_cpu_starts_too_and_the_setting_stays():
    script = """
        import jax
        print(jax.devices() == jax.devices("pliant") != jax.devices("cpu"))
        print(jax.config.jax_platforms)
    """
    assert run_python(script, JAX_PLATFORMS="pliant").split() == ["True", "pliant"]
